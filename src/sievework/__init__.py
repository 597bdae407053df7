"""Incrementally deduplicates, cleans and redacts an LLM training corpus."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from sievework.errors import HeldBackError as HeldBackError
from sievework.errors import SieveworkError as SieveworkError
from sievework.errors import UsageError as UsageError

if TYPE_CHECKING:
    from sievework.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """Import the API functions on first use, so that `--help` does not import Arrow."""
    if name == "__all__":
        return ["HeldBackError", "SieveworkError", "UsageError", *_list_api_functions()]
    # `from sievework import store` asks for the attribute before it imports the submodule.
    is_api_name = name.isidentifier() and name[0] != "_" and not find_spec(f"{__name__}.{name}")
    if is_api_name and name in _list_api_functions():
        return getattr(import_module(f"{__name__}.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*globals(), *_list_api_functions()])


def _list_api_functions() -> list[str]:
    return [
        name for name, value in vars(import_module(f"{__name__}.api")).items() if callable(value)
    ]
