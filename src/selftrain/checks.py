"""Checks of arguments. Each raises `ValueError`, naming the argument and what it should be."""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[
    Any
]  # float64; NumPy's stubs lose a precise dtype at every other operation
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]
Seed: TypeAlias = int | np.random.SeedSequence | np.random.Generator | None

GIB = 2**30


def check_number(name: str, value: object, *, low: float = 0.0, high: float = 1e150) -> float:
    """Return `value` as a float in [low, high]. The default leaves room to square it."""
    number = float(value) if isinstance(value, Real) else math.nan
    if not low <= number <= high:
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}; got {value!r}.")
    return number


def check_count(name: str, value: object, *, low: int = 1, high: float = math.inf) -> int:
    """Return `value` as an int in [low, high]. Whole floats such as 1e9 are accepted."""
    if isinstance(value, Integral) or (isinstance(value, float) and value.is_integer()):
        count = int(value)
        if low <= count <= high and not isinstance(value, bool):
            return count
    allowed = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
    raise ValueError(f"{name} must be a whole number {allowed}; got {value!r}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def check_floats(name: str, value: object, *ndims: int, nonnegative: bool = False) -> FloatArray:
    """A finite, read-only float64 copy with one of `ndims` axes. A number is a vector."""
    try:
        array = np.array(value, ndmin=1).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a rectangular array of real numbers.") from None
    if array.ndim not in ndims:
        raise ValueError(
            f"{name} must have {' or '.join(map(str, ndims))} axes; got shape {array.shape}."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinite values. Remove or replace them.")
    if nonnegative and (array < 0).any():
        raise ValueError(f"{name} must not be negative; the smallest is {array.min():g}.")
    array.flags.writeable = False
    return array


def check_memory(n_floats: float, what: str, remedy: str) -> float:
    """Refuse work whose arrays cannot fit. Return how many times over they would fit."""
    needed = 8 * n_floats
    if needed < GIB / 64:  # not worth a question to the operating system
        return math.inf
    free = free_memory()
    if needed > free:
        raise ValueError(
            f"{what} needs about {needed / GIB:,.1f} GiB of memory and "
            f"{free / GIB:,.1f} GiB is free. {remedy}"
        )
    return free / needed


def free_memory() -> int:
    """Bytes that this process can still take, within its machine, its container and its shell."""
    import psutil

    free = [psutil.virtual_memory().available, *_free_in_control_groups()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(limit - process.memory_info().vms)
    return int(max(min(free), 0))


def _free_in_control_groups(root: Path = Path("/")) -> Iterator[int]:
    """Linux limits a container or a cluster job through its control group, or any above that."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers:  # version 2
            mount, files, prefix = "sys/fs/cgroup", ("memory.max", "memory.current"), ""
        elif "memory" in controllers.split(","):
            mount, files, prefix = (
                "sys/fs/cgroup/memory",
                ("memory.limit_in_bytes", "memory.usage_in_bytes"),
                "total_",
            )
        else:
            continue
        for level in [Path(group), *Path(group).parents]:
            folder = root / mount / level.relative_to("/")
            with suppress(OSError, ValueError):  # the level is not visible, or its limit is "max"
                limit, used = (int((folder / name).read_text()) for name in files)
                stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                cached = sum(
                    int(stats.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive")
                )
                yield limit - used + cached  # cached files count as used, but give way
