"""A cached property that lets threads work side by side."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import Any, TypeVar

Value = TypeVar("Value")


class cached(cached_property[Value]):
    """Python 3.11 holds one lock for all instances of a class while any of them computes its value.

    Views are fitted on several threads, and most of their work is in such properties.
    """

    def __init__(self, function: Callable[[Any], Value]) -> None:
        super().__init__(function)
        self.lock = nullcontext()
