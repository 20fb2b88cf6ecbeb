"""The hash that names and seeds a point of a sweep.

Stored checkpoints are found by this hash, so it must stay the same while the settings gain fields.
The fields listed here are always hashed. Any other field is hashed only when it differs from its
default, so a setting that does not use a new feature keeps its name.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np

from selftrain.research.data.dataset import Dataset
from selftrain.research.settings.graph import FitGraph, FittedRows, RidgeStep
from selftrain.research.settings.problem import Problem
from selftrain.research.settings.schedule import Schedule

# These lists are part of the checkpoint format, and must never change. A class that is not listed
# has all its fields hashed, so list its present fields before you give it another.
_ALWAYS_HASHED: dict[type, tuple[str, ...]] = {
    Problem: ("covariance", "leading_coef", "noise_std"),
    Schedule: ("n_rounds", "n_samples", "ridge", "label_noise_std", "real_weight", "covariance"),
    FitGraph: ("sizes", "covariances", "widths", "vectors", "steps", "listed"),
    RidgeStep: ("parts", "ridge", "features", "n_samples"),
    FittedRows: ("rows", "repeats", "teachers", "noises"),
}


def fingerprint(*values: object) -> str:
    """32 hexadecimal digits that depend on the content of the values alone."""
    digest = hashlib.sha256()
    for part in _content(values):
        digest.update(part + b";")
    return digest.hexdigest()[:32]


def _content(value: Any) -> Iterator[bytes]:
    """Everything that decides a point's result. A pickle would include cached values too."""
    if type(value) in _ALWAYS_HASHED:
        value = _fields_in_use(value)
    elif isinstance(value, Dataset):
        # A function has no content to hash, so a kernel is known by its values on these rows.
        kernel = () if value.kernel is None else value.kernel_matrices(value.X)
        value = ("Dataset", value.X, value.y, value.X_test, value.y_test, kernel)
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        value = sorted(value.items())
    if isinstance(value, list | tuple):
        yield b"%d items" % len(value)
        for item in value:
            yield from _content(item)
    elif hasattr(value, "__array__") and np.ndim(value):
        yield str(np.shape(value)).encode() + np.ascontiguousarray(value, dtype="<f8").tobytes()
    else:
        yield str(value).encode()


def _fields_in_use(value: Any) -> dict[str, Any] | list[Any]:
    """The fields that are always hashed, and any others that differ from their defaults."""
    always = {name: getattr(value, name) for name in _ALWAYS_HASHED[type(value)]}
    changed = {
        name: getattr(value, name)
        for name, default in _defaults(value).items()
        if name not in always and fingerprint(getattr(value, name)) != fingerprint(default)
    }
    if is_dataclass(value):
        return always | changed
    return [*always.values(), *sorted(changed.items())]  # The format gives a tuple no field names.


def _defaults(value: Any) -> dict[str, Any]:
    """The default of each field of a dataclass or a named tuple, or MISSING if it has none."""
    if not is_dataclass(value):
        return dict.fromkeys(value._fields, MISSING) | dict(value._field_defaults)
    return {
        field.name: field.default if field.default_factory is MISSING else field.default_factory()
        for field in fields(value)
    }
