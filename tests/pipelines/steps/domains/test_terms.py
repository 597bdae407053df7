import pytest
from support import Workspace, clean_record

import sievework

# Synthetic, in the layout of RF2: id, time, active, concept, whether it is the full name, term.
DESCRIPTIONS = [
    (1, 2020, 1, 100, True, "Myocardial infarction (disorder)"),
    (2, 2020, 1, 100, False, "Heart attack"),
    (3, 2020, 1, 100, False, "心梗"),
    (4, 2020, 1, 100, False, "Coronary"),
    (4, 2021, 0, 100, False, "Coronary"),
    (5, 2020, 1, 200, True, "Fever (finding)"),
    (6, 2020, 1, 200, False, "发热"),
    (7, 2020, 1, 300, True, "Dropsy (disorder)"),
    (8, 2020, 1, 400, True, "Left (qualifier value)"),
    (9, 2020, 1, 500, False, "ALL"),
    (10, 2020, 1, 600, False, "Cold"),
    (11, 2020, 1, 700, False, "Cold"),
    (12, 2020, 1, 800, False, "Heart"),
    (13, 2020, 1, 900, False, "bab ceb dib fub"),
]


@pytest.fixture
def terms_settings(tmp_path):
    def write_table(name, header, rows):
        path = tmp_path / "rf2/Full/Terminology" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            "".join("\t".join(map(str, row)) + "\r\n" for row in [header.split(), *rows])
        )

    concepts = [(concept, 20200131, 1, 0, 0) for concept in range(100, 1000, 100)] + [
        (300, 20210131, 0, 0, 0)
    ]
    write_table(
        "sct2_Concept_Full_INT_20210131.txt",
        "id effectiveTime active moduleId definitionStatusId",
        concepts,
    )
    type_ids = {True: 900000000000003001, False: 900000000000013009}
    write_table(
        "sct2_Description_Full-en_INT_20210131.txt",
        "id effectiveTime active moduleId conceptId languageCode typeId term caseSignificanceId",
        [
            (
                description_id,
                f"{year}0131",
                is_active,
                0,
                concept,
                "en",
                type_ids[is_full_name],
                term,
                0,
            )
            for description_id, year, is_active, concept, is_full_name, term in DESCRIPTIONS
        ],
    )
    return {"release": str(tmp_path / "rf2"), "encoder": False}


def find_mentions(text, terms):
    record = clean_record(text, "dedup", {"terms": terms})
    assert all(
        record.text[mention["start"] :].startswith(mention["phrase"])
        for mention in record.columns["_concepts"]
    )
    return record.columns["_concepts"], record.tags


@pytest.mark.parametrize(
    "text, expected",
    [
        ("A HEART-ATTACK, or myocardial infarction.", "100 100"),
        ("患者突发心梗，無發熱。", "100 -200"),
        ("Denies fever or heart attack. Fever later.", "-200 -100 200"),
        ("No fever but a heart attack.", "-200 100"),
        ("Heart attack was ruled out. Fever cannot be ruled out.", "-100 200"),
        ("不排除心梗。否认发热、心梗。", "100 -200 -100"),
        ("All of the left coronary, and feverish.", ""),
        ("ALL of the heart. Attack.", "500 800"),
    ],
)
def test_dictionary_matches_concepts_and_negations(terms_settings, text, expected):
    mentions, _ = find_mentions(text, terms_settings)
    assert (
        " ".join("-" * mention["negated"] + mention["concept"] for mention in mentions) == expected
    )


def test_inactive_and_ambiguous_concepts_are_tagged(terms_settings):
    mentions, tags = find_mentions("Dropsy and a cold.", terms_settings)
    assert [(mention["concept"], mention["status"]) for mention in mentions] == [
        (None, "inactive"),
        (None, "review"),
    ]
    assert tags.keys() == {"inactive_concept", "term_review"}


def test_embedding_maps_close_phrases_and_llm_checks_borderline_ones(
    terms_settings, encoder, llm_server, monkeypatch
):
    terms, text = (
        terms_settings | {"encoder": encoder},
        "No qbab qceb dib fub. Had bab ceb dib gab; lim pez.",
    )
    mentions, _ = find_mentions(text, terms)
    assert [
        (mention["concept"], mention["negated"], mention["status"]) for mention in mentions
    ] == [
        ("900", True, "mapped"),
        (None, False, "review"),
    ]
    for is_same, status in ((True, "mapped"), (False, "rejected")):
        llm_server.reply = lambda _, is_same=is_same: {"same": is_same}
        mentions, tags = find_mentions(
            text, terms | {"llm": llm_server.settings | {"cache": False}}
        )
        assert (mentions[1]["status"], mentions[1]["method"], tags) == (status, "embedding+llm", {})


def test_dates_and_units_are_normalized(terms_settings):
    text = "On March 3, 2026: 2.5MG, 10 ug, 5毫升, 120/80mmhg, an M5cc, 3 mgr."
    expected = "On 2026-03-03: 2.5 mg, 10 mcg, 5 mL, 120/80 mmHg, an M5cc, 3 mgr."
    assert clean_record(text, "dedup", {"terms": terms_settings}).text == expected


@pytest.mark.slow
def test_csv_term_table_gives_same_concepts_in_incremental_and_full_runs(tmp_path):
    table_path = tmp_path / "terms.csv"
    table_path.write_text("\ufeffOur terms\nCode;Term\n22298006;心梗\n22298006;heart attack\n")
    workspace = Workspace(tmp_path, terms={"release": str(table_path), "encoder": False})
    workspace.ingest(["Nothing."])
    workspace.ingest(["心梗", "heart attack"])
    incremental_concepts = workspace.read_column("_concepts")
    assert [
        [mention["concept"] for mention in record_mentions]
        for record_mentions in incremental_concepts
    ] == [[], ["22298006"], ["22298006"]]
    workspace.run(mode="full")
    assert workspace.read_column("_concepts") == incremental_concepts


def test_code_in_scientific_notation_is_refused(tmp_path):
    table_path = tmp_path / "terms.csv"
    table_path.write_text("concept,term\n1.62971E+16,fever\n")
    with pytest.raises(sievework.UsageError, match="line 2"):
        clean_record("fever", "dedup", {"terms": {"release": str(table_path), "encoder": False}})
