"""Declarative recipes and lockfiles for TensorFlow GPU stacks. Only `__all__` is public."""

# This replaces typing.TYPE_CHECKING, because importing typing takes a fifth of a no-op run.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from tfrecipe.api.adopt import AdoptResult, adopt
    from tfrecipe.api.lock import LockResult, lock
    from tfrecipe.api.realize import realize
    from tfrecipe.api.results import RealizeResult
    from tfrecipe.api.session import load
    from tfrecipe.errors import TfrecipeError
    from tfrecipe.recipe.model import Recipe

__all__ = [
    "AdoptResult",
    "LockResult",
    "RealizeResult",
    "Recipe",
    "TfrecipeError",
    "adopt",
    "load",
    "lock",
    "realize",
]

# Loaded on first use, so that each command pays only for its own imports.
_MODULES = {
    "AdoptResult": "api.adopt",
    "LockResult": "api.lock",
    "RealizeResult": "api.results",
    "Recipe": "recipe.model",
    "TfrecipeError": "errors",
    "adopt": "api.adopt",
    "load": "api.session",
    "lock": "api.lock",
    "realize": "api.realize",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
