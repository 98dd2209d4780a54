"""A streaming item-item recommender: `Engine` writes a store, `Recommender` answers from it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streamcf.errors import ConfigError, InputError, StoreBusy, StoreError, StreamcfError

if TYPE_CHECKING:
    from streamcf.query import Recommender
    from streamcf.writer import Engine

__all__ = ["ConfigError", "Engine", "InputError", "Recommender", "StoreBusy", "StoreError", "StreamcfError"]

_LAZY = {"Engine": "streamcf.writer", "Recommender": "streamcf.query"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'streamcf' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
