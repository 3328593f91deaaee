"""Finds the effect of a library function from its dotted name."""

from functools import cache

from streamlint.models import foreign, python, streams, tensors, training
from streamlint.models.effects import Effect

_FUNCTIONS = {**tensors.FUNCTIONS, **training.FUNCTIONS, **streams.FUNCTIONS, **foreign.FUNCTIONS}


def canonical(dotted: str) -> str:
    """Gives every device module one name."""
    return streams.DEVICE_MODULE if dotted in streams.DEVICE_MODULE_SPELLINGS else dotted


def is_modelled_module(dotted: str) -> bool:
    return canonical(dotted) in tensors.MODELLED_MODULES or dotted in training.DISTRIBUTED_MODULES


def is_listed(dotted: str) -> bool:
    """Whether a table has this very name, which then wins over any source for it."""
    return dotted in _FUNCTIONS


@cache
def effect_of(dotted: str) -> Effect | None:
    if dotted in _FUNCTIONS:
        return _FUNCTIONS[dotted]
    module, _, name = dotted.rpartition(".")
    library = dotted.partition(".")[0]
    if name in streams.DEVICE_MODULE_GETTERS:
        return Effect.DEVICE_MODULE
    if dotted.startswith(streams.SWITCHING_NAMESPACE):
        return Effect.LEAVES_STREAM_SWITCHED
    if module == "torch.Tensor":
        return tensors.METHODS.get(name) or streams.METHODS.get(name)
    if name[:1].isupper():
        if dotted.startswith(training.MODULE_NAMESPACE):
            return Effect.NEW_MODULE
        if dotted.startswith(training.OPTIMIZER_NAMESPACE):
            return Effect.NEW_OPTIMIZER
    if module in tensors.COMPUTE_MODULES:
        if tensors.NOT_COMPUTE.match(name):
            return Effect.INERT
        return Effect.IN_PLACE if name.endswith("_") else Effect.COMPUTE
    if name in foreign.SCALAR_WRAPPERS:
        return Effect.IDENTITY
    if library in tensors.HOST_LIBRARIES:
        return Effect.HOST_COMPUTE
    if dotted.startswith(foreign.ARRAY_MODULES) and not dotted.startswith(foreign.NOT_ARRAY_MODULES):
        return Effect.FOREIGN_LAUNCH
    if library in python.INERT_LIBRARIES or module == streams.DEVICE_MODULE or module in training.DISTRIBUTED_MODULES:
        return Effect.INERT
    return None
