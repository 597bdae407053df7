import importlib
import pkgutil

import sievework
from sievework import api


def test_no_subpackage_shadows_an_api_function():
    """Importing a subpackage binds its name in `sievework`, over a function of the same name."""
    for module in pkgutil.iter_modules(sievework.__path__):
        if module.ispkg:
            importlib.import_module(f"sievework.{module.name}")
    functions = {name: value for name, value in vars(api).items() if callable(value)}
    assert {"export", "review"} <= functions.keys()
    assert {name: getattr(sievework, name) for name in functions} == functions
