import pytest
from support import clean_record

import sievework


def convert_to_upper_case(batch, suffix="!"):
    return batch.rewrite("upper_case", lambda text: text.upper() + suffix)


def raise_with_text(batch):
    raise ValueError(batch.text[0].as_py())


def test_custom_step_runs_with_options():
    step = {"use": f"{__name__}:convert_to_upper_case", "options": {"suffix": "?"}}
    record = clean_record("hey", "dedup", {"steps": [step]})
    assert (record.text, record.changes) == ("HEY?", ["upper_case"])


def test_custom_step_error_has_location_and_omits_record_text():
    with pytest.raises(sievework.UsageError, match=r"raised ValueError in .*line \d+") as raised:
        clean_record("confidential", "dedup", {"steps": [f"{__name__}:raise_with_text"]})
    assert "confidential" not in str(raised.value)


def test_missing_step_module_is_refused():
    with pytest.raises(sievework.UsageError, match="Cannot import"):
        clean_record("x", "dedup", {"steps": ["missing_module:step"]})
