import pytest

from sievework.pipelines.text.agreement import has_consistent_wording


@pytest.mark.parametrize(
    "left, right, expected",
    [
        ("Flights from Paris to Rome are full.", "Flights from Rome to Paris are full.", False),
        ("In spring we left the city.", "We left the city in spring.", True),
        ("Shares rose sharply.", "Shares fell sharply.", False),
        ("甲方向乙方付款。", "乙方向甲方付款。", False),
        ("左侧肢体无力。", "右侧肢体无力。", False),
    ],
)
def test_agreement_detects_swapped_arguments_and_antonyms(left, right, expected):
    assert has_consistent_wording(left, right) is expected
