"""Distinct training examples are kept, and copies are dropped."""

import json
import random
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Workspace, edit_words, make_chat, make_text, make_tool_call

import sievework

PASSAGE, ANSWER = make_text("passage", 700), make_text("answer", 300)
OPERATORS = ["+", "-", "*", "/", "<", ">", "<=", ">=", "==", "!=", "%", "^", "&", "|", "×", "≠"]


def make_sharegpt_record(*values, **fields):
    turns = [
        {"from": ("human", "gpt")[index % 2], "value": value} for index, value in enumerate(values)
    ]
    return {"conversations": turns, **fields}


# Each template builds a record from the shared `text` and the `value` in which a pair differs.
PAYLOAD_TEMPLATES = [
    lambda text, value: {"text": text, "label": value},
    lambda text, value: {"text": text, "answer": value},
    lambda text, value: make_chat(text, ANSWER, images=[value]),
    lambda text, value: make_chat(text, ANSWER, tools=[{"name": "f", "default": value}]),
    lambda text, value: make_sharegpt_record(text, ANSWER, kto_tag=value),
    lambda text, value: make_tool_call("f", {"id": value}, prompt=text),
    lambda text, value: make_tool_call("f", json.dumps({"x": value}), prompt=text),
    lambda text, value: make_chat(
        [{"type": "image", "url": value}, {"type": "text", "text": text}]
    ),
    lambda text, value: {"prompt": text, "unheard_of": value},
    lambda text, value: make_chat(text, ANSWER, img_url=value),
    lambda text, value: {"text": text, "label_id": value},
    lambda text, value: {"instruction": text, "output": {"date": value}},
]
QUESTION_TEMPLATES = [
    lambda text, question: make_chat(question, "Yes.", system=text),
    lambda text, question: make_chat(f"{text} {question}", "Yes."),
    lambda text, question: make_chat(f"{text} {question} {PASSAGE}", ANSWER),
    lambda text, question: make_chat(text, ANSWER, "Go on.", question),
    lambda text, question: make_chat(text, ANSWER, system=question),
    lambda text, question: make_sharegpt_record(question, text),
    lambda text, question: {"chosen": f"{PASSAGE} {question} {text}", "rejected": f"{PASSAGE} No."},
    lambda text, question: {"instruction": question, "input": text, "output": ANSWER},
    lambda text, question: {"prompt": text, "chosen": ANSWER, "rejected": question},
    lambda text, question: {"context": text, "question": question, "answer": "Yes."},
]
OPERATOR_TEMPLATES = [
    lambda text, operator: {"text": f"{text} 3x {operator} 7 {make_text(text, 700)}"},
    lambda text, operator: {"text": f"return total {operator} count"},
    lambda text, operator: {"text": f"{text}\n    if (a{operator}b):"},
    lambda text, operator: make_chat("Solve it.", f"{text} x {operator} 2"),
    lambda text, operator: {"prompt": f"{text} 5 {operator} 2", "completion": ANSWER},
]
payloads = st.sampled_from(
    [0, 1, 2.5, 2**53, 2**53 + 1, True, False, "1", "a", "A", [1], [[]], {"k": 1}]
)


def make_pair_strategy(templates, values):
    return st.tuples(
        st.sampled_from(templates), st.lists(values, min_size=2, max_size=2, unique_by=repr)
    )


distinct_pairs = st.one_of(
    make_pair_strategy(PAYLOAD_TEMPLATES, payloads),
    make_pair_strategy(
        QUESTION_TEMPLATES, st.sampled_from(["Who won?", "Who lost?", "谁赢了？", "谁输了？"])
    ),
    make_pair_strategy(OPERATOR_TEMPLATES, st.sampled_from(OPERATORS)),
)


@pytest.mark.slow
@settings(max_examples=20)
@given(st.lists(distinct_pairs, min_size=1, max_size=8), st.sampled_from([3, 400]), st.booleans())
def test_pairs_differing_in_payload_question_or_operator_are_kept(
    tmp_path_factory, pairs, word_count, is_single_run
):
    workspace = Workspace(tmp_path_factory.mktemp("pairs"))
    records_by_run = [
        [
            template(make_text(index, word_count), pair[side])
            for index, (template, pair) in enumerate(pairs)
        ]
        for side in (0, 1)
    ]
    distinct_records = {
        json.dumps(record) for run_records in records_by_run for record in run_records
    }
    for run_records in [records_by_run[0] + records_by_run[1]] if is_single_run else records_by_run:
        workspace.ingest(run_records)
    assert len(workspace.read_table()) == len(distinct_records)


DISTINCT_TEXTS = [
    ("The balance is -500.", "The balance is 500."),
    ("We found p < 0.05.", "We found p > 0.05."),
    ("Great service 👍", "Great service 👎"),
    ("I write C++ at work.", "I write C# at work."),
    ("I write C at work.", "I write C# at work."),
    ("(a + b) * c", "a + (b * c)"),
    ("return -total", "return total"),
    ("if !ready { wait() }", "if ready { wait() }"),
    ("items[1:]", "items[:1]"),
    ("def call(*args)", "def call(**args)"),
    ("It costs $5.", "It costs €5."),
    ("Take .5 mg", "Take 5 mg"),
    ("f'(x) = 2", "f(x) = 2"),
    ("y' = x", "y'' = x"),
    ("It equals n!", "It equals n"),
    ("total = (\n    price\n    + tax\n)", "total = (\n    price\n    * tax\n)"),
    ("当x＞3时成立", "当x＜3时成立"),
    (f"{PASSAGE} 3x + 7 = 22 so it is odd", f"{PASSAGE} 3x - 7 = 22 so it is even"),
]


@pytest.mark.parametrize("methods", [{}, {"near": False, "simhash": True}])
def test_texts_differing_in_symbols_are_kept(workspace, methods):
    texts = list(dict.fromkeys(text for pair in DISTINCT_TEXTS for text in pair))
    workspace.ingest(texts, set={"dedup": methods})
    assert workspace.read_column() == texts


PROSE = (
    'The ferry - a well-known one - left at 10:30, and it\'s "late" (again). Fares rose 5% in '
    "1990-1995! Tickets: one way, or return."
)


REFORMATTED_PROSE = [
    PROSE.upper(),
    PROSE.replace('"late"', "“late”").replace("'", "’").replace(" - ", " — ").replace("0-1", "0–1"),
    PROSE.replace('"', "'"),
    *(textwrap.fill(PROSE, width) for width in (11, 17, 40)),
    textwrap.indent(textwrap.fill(PROSE, 40), "> "),
    "## "
    + PROSE.replace("ferry", "**ferry**").replace("Fares", "`Fares`").replace("rose", "*rose*"),
    PROSE.replace("Tickets:", "\n\n---\n\n**Tickets:**\n").replace("one way,", "- one way\n*"),
    PROSE.replace("Tickets: one way, or return.", "\n| Tickets |\n|---|\n| one way | or return |"),
]


def test_prose_with_other_quotes_case_wrapping_or_markdown_is_near_duplicate(workspace):
    workspace.ingest([PROSE, *REFORMATTED_PROSE])
    assert workspace.read_reasons() == [None, *["near_duplicate"] * len(REFORMATTED_PROSE)]


def test_symbol_wrapped_to_line_start_is_near_duplicate(workspace):
    workspace.ingest(
        ["Choose File > Save, then add\n- 5 apples", "Choose File\n> Save, then add - 5 apples"]
    )
    assert workspace.read_reasons() == [None, "near_duplicate"]


def test_chinese_with_other_punctuation_and_markdown_is_near_duplicate(workspace):
    workspace.ingest(["他说：“明天（周五）见。”", '他说:"**明天**(周五)见."'])
    assert workspace.read_reasons() == [None, "near_duplicate"]


EXACT_REASON, NEAR_REASON = "exact_duplicate", "near_duplicate"
CALL = make_tool_call("f", '{"a": 1, "b": "x"}')


CHAT = make_chat("Why?", "Fog.")
# Each original record, with its copies and the reason that each copy is dropped for.
COPIES_BY_ORIGINAL = {
    "chat": (
        CHAT | {"id": 1, "url": "a", "created_at": 1, "score": 2},
        [
            (
                CHAT | {"id": 2, "url": "b", "created_at": 2, "score": 3, "meta": {"n": 1}},
                EXACT_REASON,
            ),
            (CHAT | {"source": "c"}, EXACT_REASON),
            (make_sharegpt_record("Why?", "Fog."), EXACT_REASON),
            ({"instruction": "Why?", "input": "", "output": "Fog."}, EXACT_REASON),
            (make_chat([{"type": "text", "text": "Why?"}], "Fog."), EXACT_REASON),
            ({"messages": json.dumps(CHAT["messages"])}, EXACT_REASON),
        ],
    ),
    "unicode": (make_chat("café?", "Yes."), [(make_chat("cafe\u0301?", "Yes."), EXACT_REASON)]),
    "whitespace": (
        make_chat("Why not?", "Fog."),
        [(make_chat(" why  not\n", "Fog. "), NEAR_REASON)],
    ),
    "edited-answer": (
        make_chat("Why?", ANSWER),
        [(make_chat("Why?", edit_words(ANSWER, 100)), NEAR_REASON)],
    ),
    "tool-call": (
        CALL,
        [
            (make_tool_call("f", '{"b":"x","a":1}', call_id="call_2"), EXACT_REASON),
            (make_tool_call("f", {"a": 1, "b": "x"}), EXACT_REASON),
        ],
    ),
    "metadata": (
        {"text": "A note.", "system": "crm", "n": 1},
        [({"text": "A note.", "system": "erp"}, EXACT_REASON)],
    ),
    "list-text": ({"text": ANSWER}, [({"text": edit_words(ANSWER, 9).split()}, NEAR_REASON)]),
}


def test_copy_in_another_layout_is_dropped_in_later_run(workspace):
    workspace.ingest([original for original, _ in COPIES_BY_ORIGINAL.values()])
    rows, expected = [], [(None, None)] * len(COPIES_BY_ORIGINAL)
    for original_number, (_, copies) in enumerate(COPIES_BY_ORIGINAL.values(), 1):
        rows += [copy for copy, _ in copies]
        expected += [(reason, original_number) for _, reason in copies]
    workspace.ingest(rows)
    assert [(row["reason"], row["duplicate_of"]) for row in workspace.read_ledger()] == expected
    workspace.verify()


def test_chats_sharing_a_system_prompt_are_kept(workspace):
    chats = [make_chat(make_text(index, 8), "OTHER", system=PASSAGE) for index in range(100)]
    assert workspace.ingest(chats, preset="standard").kept == 100


def test_swapped_preference_pair_is_kept(workspace):
    rows = [{"chosen": "Yes.", "rejected": "No."}, {"chosen": "No.", "rejected": "Yes."}]
    assert workspace.ingest([*rows, rows[0]]).reasons == {EXACT_REASON: 1}


def test_chat_without_prose_is_not_empty(workspace):
    image = [{"type": "image_url", "image_url": {"url": "screen.png"}}]
    workspace.ingest(
        [make_tool_call("click", {"x": 1}, prompt=image), make_chat("")], preset="standard"
    )
    assert workspace.read_reasons() == [None, "empty"]


@pytest.mark.slow
def test_semantic_dedup_ignores_shared_context(workspace, encoder):
    import tiny_encoder

    generator = random.Random(1)
    context, first_answer, second_answer = (
        " ".join(generator.sample(tiny_encoder.VOCABULARY, size)) for size in (55, 4, 4)
    )
    paraphrase = " ".join(f"q{word}" for word in first_answer.split())
    chats = [
        make_chat("go", answer, system=context)
        for answer in (first_answer, second_answer, paraphrase)
    ]
    workspace.ingest(chats, set={"dedup.semantic.model": encoder})
    assert workspace.read_reasons() == [None, None, "semantic_duplicate"]


def test_dedup_fields_assign_fields_to_comparison_parts(workspace):
    fields = {"body": ["zh", "en"], "payload": ["meta.kind"], "metadata": ["label"]}
    row = {"zh": "你好", "en": "Hello", "label": 1, "meta": {"kind": "a", "n": 1}}
    rows = [
        row,
        row | {"en": "Hi"},
        row | {"meta": {"kind": "b"}},
        row | {"label": 2, "meta": {"kind": "a"}},
    ]
    result = workspace.ingest(rows, set={"dedup.fields": fields})
    assert workspace.read_reasons() == [None, None, None, EXACT_REASON]
    assert workspace.read_column()[0] == "你好\n\nHello"
    assert result.compared == {
        "body": ["zh", "en"],
        "payload": ["meta.kind"],
        "metadata": ["label", "meta"],
    }


def test_unknown_dedup_field_is_refused(workspace):
    with pytest.raises(sievework.UsageError, match=r"`klass`.*class"):
        workspace.ingest([{"text": "a", "class": 1}], set={"dedup.fields.payload": ["klass"]})


@pytest.mark.slow
@pytest.mark.parametrize("field", ["image", "article"])
def test_review_and_erasure_skip_equal_text_with_other_payload(workspace, field):
    workspace.ingest(
        [make_chat("Which bird?", "A heron.", id=name, **{field: name}) for name in "abc"]
    )
    sievework.decide(1, "drop", workspace.store, name="tester", reason="blurred")
    result = sievework.forget("b", workspace.store, yes=True)
    assert [record.id for record in result.same_text] == ["a", "c"]
    workspace.run(mode="full")
    assert workspace.read_column("id") == ["c"]


def test_erased_unique_text_is_rejected_with_any_payload(workspace):
    workspace.ingest([{"id": "a", "text": "Bob has flu.", "label": 1}, "other"])
    sievework.forget("a", workspace.store, yes=True)
    workspace.ingest([{"text": "Bob has flu.", "label": "1"}, "Bob has flu."])
    assert workspace.read_column() == ["other"]
