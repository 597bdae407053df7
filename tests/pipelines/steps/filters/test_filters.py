import pytest
from support import clean_record, make_text

import sievework

ENGLISH_TEXT = (
    "The river rises in the hills north of the town and reaches the sea after forty miles. "
    "Mills once stood along its banks, and a few of them have been restored as homes."
)
CHINESE_TEXT = (
    "这条河发源于城北的山区，流经四十多公里后注入大海。沿岸曾经建有许多磨坊，"
    "其中一些已经改建成了住宅。"
)
GERMAN_TEXT = (
    "Der Fluss entspringt in den Hügeln nördlich der Stadt und erreicht nach sechzig Kilometern "
    "das Meer."
)


def make_lines(template, line_count=8):
    return "\n".join(template.format(word) for word in ENGLISH_TEXT.split()[1 : line_count + 1])


@pytest.mark.parametrize(
    "text",
    [
        ENGLISH_TEXT,
        CHINESE_TEXT,
        "今天的天气非常好，我们打算下午一起去公园散步。",
        "這條河發源於城北的山區，流經四十多公里後注入大海。",
    ],
)
def test_prose_passes_pretrain_filters(text):
    assert clean_record(text, "pretrain").verdict == "kept"


@pytest.mark.parametrize(
    ("row", "reason", "value"),
    [
        (" \n\u200b", "empty", 0),
        ("abcdefgh\ufffd\ufffd", "garbled", 0.2),
        ("锟斤拷锟斤拷锟斤拷", "garbled", 2 / 3),
        ("Too short.", "too_short", 10),
        ("太短了。", "too_short", 10),
        (ENGLISH_TEXT * 700, "too_long", len(ENGLISH_TEXT) * 700),
        ({"text": ENGLISH_TEXT, "http_status": "404"}, "http_status", 404),
        ({"text": ENGLISH_TEXT, "headings": 16}, "heading_density", 0.5),
        (GERMAN_TEXT, "language", None),
        (ENGLISH_TEXT + " 12" * 32, "few_letters", 0.5),
        (ENGLISH_TEXT + " #a #b #c #d #e #f #g #h", "symbols", 0.2),
        (make_lines("- more about the {} here"), "bullets", 1),
        (
            make_lines("and then we went on to see what there was to see of the {}..."),
            "ellipses",
            1,
        ),
        (f"{ENGLISH_TEXT} {ENGLISH_TEXT[::-1]}".replace(".", ""), "no_sentences", 0),
        (f"{CHINESE_TEXT}\n" * 3, "repeated_lines", 2 / 3),
        (ENGLISH_TEXT + " Buy now." * 8, "repeated_phrase", 1 / 3),
        (CHINESE_TEXT * 2, "repeated_ngrams", 0.5),
        (ENGLISH_TEXT + " Lorem ipsum dolor sit amet.", "lorem_ipsum", 1),
    ],
    ids=lambda value: str(value)[:14],
)
def test_each_filter_reports_reason_and_value(row, reason, value):
    record = clean_record(row, "pretrain")
    assert (record.verdict, record.reason) == ("dropped", reason)
    assert value is None or record.value == pytest.approx(value, abs=0.02)


def test_tagging_filter_keeps_record_and_ledger_has_value(workspace):
    result = workspace.ingest(
        [{"id": "a", "text": "Too short."}, {"id": "b", "text": "x" * 99}],
        set={"filter.length": {"action": "tag"}, "filter.quality.min_words": 2},
    )
    assert (result.tags, result.reasons) == ({"too_short": 1}, {"too_few_words": 1})
    assert (workspace.explain("a").tags, workspace.explain("b").value) == ({"too_short": 10}, 1)


def test_allowed_language_is_kept():
    assert (
        clean_record(GERMAN_TEXT, "pretrain", {"filter.language.allow": "de,fr"}).verdict == "kept"
    )


def test_unknown_language_code_is_refused():
    with pytest.raises(sievework.UsageError, match="no language `german`"):
        clean_record(GERMAN_TEXT, "pretrain", {"filter.language.allow": ["German"]})


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"text": "a CASINO night"}, "blocked_word"),
        ({"text": "网上赌场开业"}, "blocked_word"),
        ({"text": "casinos", "url": "https://notspam.com/spam.com"}, None),
        ({"text": "x", "url": "http://a.Spam.com:80/x"}, "blocked_url"),
        ({"text": "x", "url": "https://www.news.com/ads/1"}, "blocked_url"),
        ({"text": "x", "url": "https://news.com/world"}, None),
    ],
)
def test_blocklists_match_words_and_urls(tmp_path, row, reason):
    (tmp_path / "words.txt").write_text("casino\n\n赌场\n")
    blocklists = {"words": str(tmp_path / "words.txt"), "urls": ["spam.com", "news.com/ads"]}
    assert clean_record(row, "dedup", {"filter.blocklist": blocklists}).reason == reason


def test_quality_score_ranks_prose_above_low_quality_text():
    def compute_score(text):
        return clean_record(text, "dedup", {"quality_score": True}).columns["quality_score"]

    assert (
        0
        <= max(map(compute_score, ["buy now " * 30, "1 2 3 # 4", ""]))
        < 0.2
        < 0.5
        < min(map(compute_score, [ENGLISH_TEXT, CHINESE_TEXT]))
        <= 1
    )


def test_sudden_rise_in_filtered_records_is_held_back(workspace):
    workspace.ingest([make_text(index) for index in range(50)], preset="standard")
    with pytest.raises(sievework.HeldBackError, match=r"filtered.*empty 40"):
        workspace.ingest(
            [*[" "] * 40, *(make_text(-index) for index in range(1, 20))], preset="standard"
        )
