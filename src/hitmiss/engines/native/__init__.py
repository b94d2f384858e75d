"""The native engine: NumPy counts small codes for the values, a batch of rows to a thread."""

from hitmiss.engines.native.counter import count

__all__ = ["count"]
