"""Runs a command once for each file system change that it makes, and kills it at that change.

Usage: kill_at_each_step.py STORE OUTPUT_DIRECTORY ARGUMENT...

Each attempt is a fork that works on a copy of STORE in `OUTPUT_DIRECTORY/<step>`. The result of
the uninterrupted command is in `OUTPUT_DIRECTORY/baseline`.
"""

import itertools
import os
import shutil
import signal
import sys

from sievework.cli.main import main

MUTATING_AUDIT_EVENTS = {"os.rename", "os.link", "os.symlink", "os.remove", "os.rmdir"}


def run_until_step(kill_step, store, arguments):
    steps = itertools.count()

    def kill_at_step(event, _details):
        if event in MUTATING_AUDIT_EVENTS and next(steps) == kill_step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(kill_at_step)
    os._exit(main([*arguments, "--store", store]))


if __name__ == "__main__":
    original_store, output_directory, *arguments = sys.argv[1:]
    baseline_store = shutil.copytree(original_store, f"{output_directory}/baseline", symlinks=True)
    assert main([*arguments, "--store", baseline_store]) == 0
    for step in itertools.count():
        store = shutil.copytree(original_store, f"{output_directory}/{step}", symlinks=True)
        if not os.fork():
            run_until_step(step, store, arguments)
        if not os.WIFSIGNALED(os.wait()[1]):
            break
