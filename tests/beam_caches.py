"""Caches Beam's introspection, which otherwise takes half of a run on a few records.

For each pipeline, Beam inspects every method of each DoFn several times for state and timers, and
builds dozens of argument parsers for its options. Both results depend only on the class.
"""

from copy import copy
from types import MethodType

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms import userstate

_inspect_dofn = userstate.get_dofn_specs
_parse_options = PipelineOptions.__init__
_stateless_classes = set()
_default_options_by_class = {}


def _get_dofn_specs(dofn):
    if any(isinstance(value, MethodType) for value in vars(dofn).values()):
        return _inspect_dofn(dofn)  # the instance has methods that its class lacks
    if type(dofn) in _stateless_classes:
        return set(), set()
    state_specs, timer_specs = _inspect_dofn(dofn)
    if not state_specs and not timer_specs:
        _stateless_classes.add(type(dofn))
    return state_specs, timer_specs


def _initialize_options(options, flags=None, **overrides):
    if flags != [] or overrides:
        _parse_options(options, flags, **overrides)
        return
    if type(options) not in _default_options_by_class:
        _parse_options(options, [])
        _default_options_by_class[type(options)] = options._visible_options
    defaults = copy(_default_options_by_class[type(options)])
    vars(defaults).update({name: copy(value) for name, value in vars(defaults).items()})
    vars(options).update(_flags=flags, _visible_options=defaults, _all_options=dict(vars(defaults)))


def install_caches():
    userstate.get_dofn_specs = _get_dofn_specs
    PipelineOptions.__init__ = _initialize_options
