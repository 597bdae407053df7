import textwrap

import pytest
from support import Workspace, make_text

import sievework

FOOTER = "Subscribe to our newsletter for the latest stories, offers and events in your area."
NOTICE = "本网站所有内容仅供参考，未经书面授权不得转载、复制或用于任何商业用途。"


def make_prose(seed, sentence_count=6):
    return " ".join(
        make_text(f"{seed} {index}", 12).capitalize() + "." for index in range(sentence_count)
    )


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path, dedup={"passages": True})


def test_only_first_occurrence_of_passage_is_kept(workspace):
    cases = [
        (passage, separator)
        for passage in (FOOTER, NOTICE)
        for separator in ("\n", "\n\n", "\r\n\r\n")
    ]
    first_texts, later_texts, expected, expected_later_texts = [], [], [], []
    for index, (passage, separator) in enumerate(cases):
        # The number makes each case's passage unique.
        passage = f"{passage[:-1]} {index}{passage[-1]}"
        parts = [make_prose((index, position)) for position in range(5)]
        first_texts += [
            separator.join([parts[0], passage]),
            separator.join([passage, parts[1]]),
            separator.join([parts[2], passage, parts[3]]),
        ]
        expected += [first_texts[-3], parts[1], parts[2] + separator + parts[3]]
        later_texts.append(separator.join([parts[4], passage]))
        expected_later_texts.append(parts[4])
    workspace.ingest(first_texts)
    result = workspace.ingest(later_texts)
    assert workspace.read_column() == expected + expected_later_texts
    assert result.changes == {"passages": len(cases)}
    assert [cut.record for cut in workspace.explain(record=len(first_texts) + 1).cuts] == [1]
    workspace.verify()


def test_quoted_email_is_removed_regardless_of_wrapping(workspace):
    email_body = make_prose("mail", 8)
    quoted_body = textwrap.indent(textwrap.fill(email_body, 60), "> ")
    workspace.ingest(
        [
            textwrap.fill(email_body, 72),
            f"{make_prose('x')}\n\nOn Monday, she wrote:\n{quoted_body}\nBye.",
        ]
    )
    assert workspace.read_column()[1] == f"{make_prose('x')}\n\nOn Monday, she wrote:\nBye."


def test_repeated_block_is_removed_from_text_without_sentences(workspace):
    block = make_text("block", 200)
    workspace.ingest(
        [f"{make_text(1)} {block} {make_text(2)}", f"{make_text(3)} {block} {make_text(4)}"]
    )
    text = workspace.read_column()[1]
    assert text.startswith(make_text(3)) and text.endswith(make_text(4))
    assert 240 <= len(text.split()) < 290


def test_short_lines_code_and_tables_are_not_removed(workspace):
    shared_passages = [
        "Read more here.",
        f"```\n{FOOTER}\n```",
        f"    {FOOTER}",
        f"| {FOOTER} |",
        "from typing import a, b, c, d, e, f, g, h, i, j, k",
        "total = a + b + c + d + e + f + g",
    ]
    texts = [f"{make_prose(seed)}\n\n{passage}" for seed, passage in enumerate(shared_passages * 2)]
    workspace.ingest(texts)
    assert workspace.read_column() == texts


def test_wrapped_sentence_is_not_split_at_capital_letter(workspace):
    texts = [f"{make_text(index, 9)}\n{FOOTER}" for index in range(2)]
    workspace.ingest(texts)
    assert workspace.read_column() == texts


def test_repeated_turn_is_not_removed_from_chats(workspace):
    turn_lists = [[{"content": make_prose(seed)}, {"content": FOOTER}] for seed in range(2)]
    workspace.ingest([{"messages": turns} for turns in turn_lists])
    assert workspace.read_rows("messages", "text") == [
        (turns, f"{turns[0]['content']}\n\n{FOOTER}") for turns in turn_lists
    ]


def test_record_of_only_repeated_passages_is_dropped_and_is_not_canonical(workspace):
    joined_text = f"{make_prose(1)}\n\n{make_prose(2)}"
    workspace.ingest([make_prose(1), make_prose(2), joined_text, joined_text])
    assert workspace.read_reasons() == [None, None, "repeated_passages", "repeated_passages"]
    workspace.verify()


def test_passage_is_restored_when_its_first_record_is_deleted(tmp_path):
    workspace = Workspace(tmp_path, input={"key": "id", "op": "op"}, dedup={"passages": True})
    workspace.ingest([{"id": name, "text": f"{make_prose(name)}\n\n{FOOTER}"} for name in "abc"])
    workspace.ingest([{"id": "a", "op": "delete"}])
    assert workspace.read_column() == [f"{make_prose('b')}\n\n{FOOTER}", make_prose("c")]
    workspace.verify()
    sievework.rollback(1, workspace.store)
    assert workspace.read_column() == [
        f"{make_prose('a')}\n\n{FOOTER}",
        make_prose("b"),
        make_prose("c"),
    ]


def test_passages_are_compared_only_within_must_match_group(tmp_path):
    workspace = Workspace(tmp_path, dedup={"passages": True, "must_match": ["patient"]})
    workspace.ingest(
        [{"patient": index // 2, "text": f"{make_prose(index)}\n\n{FOOTER}"} for index in range(3)]
    )
    assert [text.endswith(FOOTER) for text in workspace.read_column()] == [True, False, True]
