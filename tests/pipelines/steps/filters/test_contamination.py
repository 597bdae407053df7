from support import Workspace, make_text, write_jsonl


def test_contaminated_record_names_the_quoted_item(tmp_path):
    question, short_question = make_text("question", 30), make_text("short", 9)
    chinese_question = (
        "小明有三个苹果，他给了小红两个，又从市场上买了五个，请问小明现在一共有几个苹果？"
    )
    items = [
        {"id": f"q{index}", "q": text, "a": "yes"}
        for index, text in enumerate([question, short_question, chinese_question])
    ]
    items += [{"q": f"{make_text('template', 15)} {make_text(index, 3)}"} for index in range(20)]
    items_path = write_jsonl(tmp_path / "exam.jsonl", items)
    workspace = Workspace(tmp_path, filter={"contamination": {"sets": str(items_path)}})
    words = question.split()
    matching_excerpts = [" ".join(words[5:18]).upper(), short_question, chinese_question[2:]]
    non_matching_excerpts = [
        " ".join(words[5:17]),
        chinese_question[:16],
        "yes",
        make_text("template", 15),
    ]
    workspace.ingest(
        [
            f"{make_text(index)} {text} {make_text(-index)}"
            for index, text in enumerate(matching_excerpts + non_matching_excerpts, 100)
        ]
    )
    assert [row["detail"] for row in workspace.read_ledger()] == [
        *(f"It quotes exam.jsonl, line {index + 1} (id q{index})." for index in range(3)),
        *[None] * 4,
    ]
    assert workspace.read_reasons()[:3] == ["contaminated"] * 3


def test_short_questions_match_and_too_short_items_are_reported(workspace):
    questions = ["Who wrote the novel Pride and Prejudice?", "中国的首都是哪里？", "Why?"]
    items = [
        {"question": question, "choice": "it is not any of these"} for question in questions[:2]
    ]
    path = write_jsonl(workspace.directory / "items.jsonl", [*items, {"question": questions[2]}])
    texts = [*(f"Quiz. {question} Think." for question in questions), "So it is not any of these."]
    result = workspace.ingest(texts, set={"filter.contamination.sets": str(path)})
    assert workspace.read_reasons() == ["contaminated", "contaminated", None, None]
    assert result.unusable_items == ["items.jsonl, line 3"]
