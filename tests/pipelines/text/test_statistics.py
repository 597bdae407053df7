import pyarrow as pa

from sievework.pipelines.text.statistics import compute_text_statistics


def test_statistics_of_small_text():
    statistics = compute_text_statistics(
        pa.array(["# Hi there\n- 12 cats...\n\n你好。\n- 12 cats..."])
    )
    assert (statistics.character_count[0], statistics.unspaced_character_count[0]) == (41, 2)
    assert (statistics.spaced_word_count[0], statistics.alphabetic_word_count[0]) == (6, 4)
    assert (statistics.line_count[0], statistics.heading_line_count[0]) == (4, 1)
    assert (statistics.bullet_line_count[0], statistics.ellipsis_line_count[0]) == (2, 2)
    assert statistics.repeated_line_character_count[0] == 12
