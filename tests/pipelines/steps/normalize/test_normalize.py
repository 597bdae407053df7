import ftfy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import clean_record


@pytest.mark.parametrize("preset", ["standard", "pretrain"])
@pytest.mark.parametrize(
    "text",
    [
        "def f(x):\n    if x:\n        return  1\n\n\nclass A:\n    pass\n",
        "all: a.o\n\tcc -o all a.o\n",
        "| a   | b |\n|-----|---|\n| 1   |   |",
        "a\tb\t\nc\t\t\n",
        "Use List<String> if a < b && b > c, or a <div> tag. AT&T; x&y;",
        "Write `<b>x</b>` or\n```html\n<p>{{ title }} &amp;</p>\n```",
        'const page = "<p>{{ title }}</p>";',
        "他说：“好，明天见。” x² ①",
        "👨\u200d👩\u200d👧 🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
        "می\u200cخواهم",
        "a line that breaks  \nhere",
        "The surface is 850 Å² (12Å³), or 3 ×½.",
        'My page has this:\n<div class="a">\n<div class="b"></div>\n</div>\nWhy is it not centred?',
        'Why is <div class="b"></div> invisible?',
        "--- a/x\r\n+++ b/x\r\n@@ -1,2 +1,2 @@\r\n \r\n-b = 2 \r\n+b = &amp;\r\n",
        'def f():\n    return """a \n\u00a0\n\n\n\n"""\n',
        "Run this:\n```\nprintf 'a \n\n\n\n\n'\n```",
        'import table\nwidths = {"e\u0301": 1}',
        "    indented_line\n",
        "São Paulo, naïve, Ångström, Привет",
    ],
)
def test_well_formed_text_is_unchanged(text, preset):
    record = clean_record(text, preset)
    assert (record.text, record.changes) == (text, [])


@pytest.mark.parametrize(
    ("text", "expected", "change"),
    [
        ("cafÃ© â€œokâ€\x9d\nnaïve", "café “ok”\nnaïve", "mojibake"),
        ("ä½\xa0å¥½", "你好", "mojibake"),
        ("cafe\u0301", "café", "unicode"),
        (
            "\ufeffze\u200bro soft\u00adly \x1b[31mred\x1b[0m jo\u200din\x00",
            "zero softly red join",
            "invisible",
        ),
        ("a \r\nb\rc\u00a0d\n\n\n\n\ne  ", "a\nb\nc d\n\ne", "whitespace"),
        ("First." + " " * 5_000_000 + "Second.", "First. Second.", "whitespace"),
        (
            '<p class="x">One &amp; <b>two</b></p><p>three<br>&#22909;</p>',
            "One & two\nthree\n好",
            "html",
        ),
        ("<sub><sup>Mind the small print.</sup></sub>", "Mind the small print.", "html"),
        ("<p>first<p>second</p>", "first\nsecond", "html"),
        (
            "10<sup>6</sup>, 3 x 10<sup>-4</sup>, 2<sup>n + 1</sup>, "
            "101<sub>2</sub>, H<sub>2</sub>O, 1<sup>st</sup>",
            "10^6, 3 x 10^-4, 2^(n + 1), 101_2, H2O, 1st",
            "html",
        ),
        ("MÅªSÅ² cafÃ©", "MŪSŲ café", "mojibake"),
        ("a<script>x()</script><!-- c -->b", "ab", "html"),
        (
            "Hi {{ title }} there {title || 'Loading...'} v-if=\"x\" {% endif %}.",
            "Hi there.",
            "templates",
        ),
    ],
    ids=lambda value: value[:12],
)
def test_each_repair_is_applied_and_recorded(text, expected, change):
    record = clean_record(text, "pretrain")
    assert (record.text, record.changes) == (expected, [change])


@pytest.mark.slow
@given(
    st.text("aé ñß“”’—好Я€ã.", max_size=12),
    st.sampled_from(["latin-1", "sloppy-windows-1252", "macroman", "sloppy-windows-1251"]),
)
def test_mojibake_repair_equals_ftfy(text, encoding):
    garbled_text = text.encode().decode(encoding)
    settings = {"normalise": dict.fromkeys(["html", "invisible", "unicode", "whitespace"], False)}
    assert clean_record(garbled_text, "dedup", settings).text == ftfy.fix_encoding(garbled_text)


@pytest.mark.parametrize(
    ("settings", "text", "expected"),
    [
        (
            {"dates": True},
            "March 5th, 2024; 5 Mar 2024; 2024年3月5日; 2024/3/5",
            "; ".join(["2024-03-05"] * 4),
        ),
        (
            {"dates": True},
            "01/02/2024, 13/02/2024, 31/02/2024, v1.2.2024",
            "01/02/2024, 2024-02-13, 31/02/2024, v1.2.2024",
        ),
        ({"dates": True, "locale": "en_US"}, "01/02/2024", "2024-01-02"),
        ({"dates": True, "locale": "de_DE"}, "01.02.2024", "2024-02-01"),
        ({"numbers": True, "locale": "de_DE"}, "1.234,56 und 0,5; 1.2.3", "1234.56 und 0.5; 1.2.3"),
        ({"numbers": True, "locale": "en_US"}, "1,234,567.89 or 1,2,3", "1234567.89 or 1,2,3"),
        ({"abbreviations": {"HTN": "hypertension"}}, "有HTN病史, HTNX", "有hypertension病史, HTNX"),
        (
            {"citations": True},
            "42 USC 1983, 42 U.S.C. sec. 1983(a), 21 CFR §11.1",
            "42 U.S.C. § 1983, 42 U.S.C. § 1983(a), 21 C.F.R. § 11.1",
        ),
    ],
)
def test_optional_spelling_rules_apply(settings, text, expected):
    assert clean_record(text, "dedup", {"normalise": settings}).text == expected


def test_identifier_spellings_match_without_rewriting_text(workspace):
    workspace.ingest(
        ["login uid:123 ok", "login user_id=123 ok", "login U_ID=123L ok", "login uid:124 ok"],
        set={"dedup.identifiers": {"user_id": ["uid", "u_id"]}},
    )
    assert workspace.read_column() == ["login uid:123 ok", "login uid:124 ok"]


def test_turn_keeps_leading_and_trailing_whitespace():
    row = {"prompt": "Capital of France?\n\n###\n\n", "completion": " Paris"}
    assert clean_record(row).columns == row
