"""The writing side: storing events, compacting, erasing, and switching generations."""

from streamcf.writer.engine import Engine
from streamcf.writer.receipt import Receipt
from streamcf.writer.sink import open_sink

__all__ = ["Engine", "Receipt", "open_sink"]
