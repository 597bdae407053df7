"""Beam's own runner tests, against RayRunner."""

import unittest

import apache_beam as beam
import pytest
from apache_beam.runners.portability.fn_api_runner import fn_runner_test

from sievework.pipelines.runner import RayRunner

TESTS_BY_UNSUPPORTED_FEATURE = {
    "state": ["test_pardo_state_only"],
    "state and timers": [
        "test_pardo_state_timers",
        "test_pardo_state_timers_non_standard_coder",
        "test_windowed_pardo_state_timers",
    ],
    "timers": [
        "test_pardo_dynamic_timer",
        "test_pardo_et_timer_with_no_firing",
        "test_pardo_et_timer_with_no_reset",
        "test_pardo_et_timer_with_no_reset_and_no_clear",
        "test_pardo_timers",
        "test_pardo_timers_clear",
    ],
    "streaming (TestStream)": ["test_teststream_pardo_timers"],
    "streaming (drain)": [
        "test_draining_sdf_with_sdf_initiated_checkpointing",
        "test_sdf_default_truncate_when_bounded",
        "test_sdf_default_truncate_when_unbounded",
        "test_sdf_with_truncate",
    ],
}


@pytest.mark.usefixtures("ray_cluster")
class TestRayRunner(fn_runner_test.FnApiRunnerTest):
    def create_pipeline(self, is_drain=False):
        return beam.Pipeline(runner=RayRunner())


for feature, names in TESTS_BY_UNSUPPORTED_FEATURE.items():
    for name in names:
        skip = unittest.skip(f"the runner refuses {feature}")
        setattr(TestRayRunner, name, skip(getattr(TestRayRunner, name)))
