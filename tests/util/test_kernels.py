import os
import subprocess
import sys

import pytest

KERNEL = """
from sievework.util.kernels import compile_kernel
from sample.callee import get_value

@compile_kernel
def call():
    return get_value()
"""
CALLEE = "from numba import njit\n\n@njit\ndef get_value():\n    return {}\n"


@pytest.fixture
def package_directory(tmp_path):
    directory = tmp_path / "sample"
    directory.mkdir()
    (directory / "kernel.py").write_text(KERNEL)
    (directory / "callee.py").write_text(CALLEE.format(1))
    return directory


def call_kernel(package_directory, **environment):
    """Return the kernel's result and its number of cache hits, from a new process."""
    code = "from sample.kernel import call; print(call(), len(call.stats.cache_hits))"
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", code],
        cwd=package_directory.parent,
        env=os.environ | environment,
    )
    return tuple(map(int, output.split()))


@pytest.mark.slow
def test_cache_is_invalidated_when_callee_in_another_file_changes(package_directory):
    assert [call_kernel(package_directory), call_kernel(package_directory)] == [(1, 0), (1, 1)]
    (package_directory / "callee.py").write_text(CALLEE.format(2))
    assert call_kernel(package_directory) == (2, 0)


@pytest.mark.slow
def test_kernel_runs_without_writable_cache_directory(package_directory):
    blocking_file = (
        package_directory / "__pycache__"
    )  # a regular file blocks the directory, for root too
    blocking_file.touch()
    assert call_kernel(
        package_directory, XDG_CACHE_HOME=str(blocking_file), HOME=str(blocking_file)
    ) == (1, 0)
