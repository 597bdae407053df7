"""Process-wide start-up optimisations, for the CLI and for Ray workers only."""

import gc
import os
import sys


def raise_gc_threshold() -> None:
    """Run garbage collection less often. By default, it takes 25% of Beam's import time."""
    gc.set_threshold(100_000)


class _PandasImportBlocker:
    def find_spec(self, name: str, *_args: object, **_kwargs: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def disable_pandas_import() -> None:
    """Keep Arrow from importing pandas, and NumPy from starting BLAS threads.

    Call it only for a command that runs no step.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.meta_path.insert(0, _PandasImportBlocker())
