from hypothesis import given
from hypothesis import strategies as st
from support import make_text

import sievework
from sievework.queries.templates import split_template


@given(st.lists(st.text("ab 1.好", max_size=12), min_size=2, max_size=4))
def test_template_and_values_reconstruct_each_text(texts):
    stable_parts, values = split_template(texts)
    for text, text_values in zip(texts, values, strict=True):
        assert (
            "".join(
                part + value for part, value in zip(stable_parts, [*text_values, ""], strict=True)
            )
            == text
        )


def test_templates_returns_variable_parts(workspace):
    amounts = ["12.50", "1,300.00", "7"]
    workspace.ingest(
        [f"{make_text(1, 200)} You owe {amount} today. {make_text(2, 200)}" for amount in amounts]
    )
    (template,) = sievework.templates(workspace.store)
    assert template.stable == [f"{make_text(1, 200)} You owe ", f" today. {make_text(2, 200)}"]
    assert [member.values for member in template.members] == [[amount] for amount in amounts]
