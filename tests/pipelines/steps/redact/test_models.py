"""Redaction with the real models. `make test-models` installs them and runs this file."""

import pytest
from support import clean_record

import sievework
from sievework.pipelines.inference.models import Encoder

pytestmark = pytest.mark.models

FILLER_TEXT = "The wound is clean and the dressing was changed twice a day. " * 400


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (
            "Zora Quill was seen at Lakeside General Hospital in Dayton. Quill is well.",
            ["Zora", "Quill", "Lakeside", "Dayton"],
        ),
        (f"{FILLER_TEXT}Her son Marcus Okafor drove her home.", ["Marcus", "Okafor"]),
        ("follow up with annika lindqvist in two weeks", ["annika", "lindqvist"]),
        ("昨天周建国在南京市第一医院做了手术，周建国恢复良好。", ["周建国", "南京", "第一医院"]),
        ("昨天陳志強在臺中榮民總醫院做了手術。", ["陳志強", "榮民"]),
        ("John Smith tolerated the procedure well.", ["John", "Smith"]),
        ("Addison Crowe shows signs of Addison's disease.", ["Addison Crowe", "Crowe"]),
        ("Gave Irene Marlowe 5 mg of morphine.", ["Irene", "Marlowe"]),
        ("Spoke with her niece tamika oyelowo today.", ["tamika", "oyelowo"]),
        ("HALVORSEN,EDMUND R 64M. WIFE CORINNE CALLED.", ["HALVORSEN", "EDMUND", "CORINNE"]),
        ("thanks @tess_okoro for the ride", ["tess_okoro"]),
        ("小芸陪老邵去了湘雅二院，Kevin Zhao也在。", ["小芸", "老邵", "湘雅", "Kevin", "Zhao"]),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_names_without_cue_are_redacted(text, names):
    redacted_text = clean_record(text, "medical").text
    assert [word for word in names if word in redacted_text] == []
    assert len(redacted_text) > len(text) - 60


@pytest.mark.parametrize(
    "text",
    [
        "A 62-year-old with Parkinson's disease, post-op day 2 after a Whipple procedure.",
        "She is taking Eliquis 5 mg for 3 months; Glasgow Coma Scale 15, as in Canada.",
        "高血压病史3年，确诊帕金森病，服用阿司匹林肠溶片100mg。",
        "pt c/o dyspnea, given lasix and zofran, hx of afib and copd",
        "方用黄芪、陈皮、杜仲、柴胡，水煎服。",
    ],
)
def test_clinical_terms_are_preserved(text):
    assert clean_record(text, "medical").text == text


def test_model_directory_without_tokenizer_is_refused(tmp_path):
    from transformers import AutoModelForTokenClassification

    model = AutoModelForTokenClassification.from_pretrained("dslim/distilbert-NER")
    model.save_pretrained(tmp_path)
    with pytest.raises(sievework.UsageError, match="tokenizer's files are missing"):
        clean_record("Zora Quill is well.", "medical", {"redact.models.en": str(tmp_path)})


def test_cached_model_is_loaded_without_network(monkeypatch):
    Encoder("dslim/distilbert-NER", "TokenClassification")
    monkeypatch.setattr(
        "httpx2.Client.send", lambda *_, **__: pytest.fail("The model hub was queried.")
    )
    assert "B-PER" in Encoder("dslim/distilbert-NER", "TokenClassification").config.label2id


def test_unsupported_script_is_tagged():
    assert (
        "names_unchecked"
        in clean_record(
            "Иван Петров вчера выписан из больницы и чувствует себя хорошо.", "finance"
        ).tags
    )


def test_toxicity_is_scored_only_in_supported_languages():
    def score_toxicity(text):
        return clean_record(text, "dedup", {"filter.toxicity": True})

    assert (
        score_toxicity(f"{FILLER_TEXT[:3000]}" + " You are a stupid, worthless idiot." * 30).reason
        == "toxic"
    )
    assert score_toxicity("Thank you for the kind letter.").verdict == "kept"
    assert list(score_toxicity("今天的天气非常好。").tags) == ["toxicity_unchecked"]


def test_spans_of_several_models_are_merged():
    text = "Spoke to someone called delphine marchetti about the weather in Canada and Ottawa."

    def redact_with_models(*models):
        return clean_record(text, "finance", {"redact.models.en": models}).text

    first_model, second_model = "dslim/distilbert-NER", "openai/privacy-filter"
    assert "marchetti" in redact_with_models(first_model) and "Ottawa" in redact_with_models(
        second_model
    )
    assert redact_with_models(first_model, second_model).count("[") == 2


def test_name_in_object_key_is_redacted():
    row = {"text": "x", "visits": {"Zora Quill": 2, "Blood Pressure": 1}}
    assert clean_record(row, "medical").columns == {"visits": {"[NAME]": 2, "Blood Pressure": 1}}
