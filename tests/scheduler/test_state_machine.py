"""Any sequence of runs, rollbacks, erasures, garbage collections and crashes matches the model."""

import pytest
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test
from store_machine import StoreMachine


@pytest.mark.slow
def test_store_matches_model_after_any_operations():
    run_state_machine_as_test(
        StoreMachine, settings=settings(max_examples=12, stateful_step_count=12)
    )
