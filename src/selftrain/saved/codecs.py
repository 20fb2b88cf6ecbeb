"""The building blocks of the schema: how each kind of value is written as JSON, and read back."""

import base64
import math
import zlib
from collections.abc import Callable
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

# Smaller arrays are written as lists, which people can read. Larger ones are packed.
_MAX_LISTED = 32
# An array is packed in the first of these types that holds all its values exactly.
_TYPES = ("<i1", "<i2", "<f2", "<i4", "<f4", "<i8", "<f8")


class UnknownKindError(Exception):
    """The file is sound, but uses something that only a later release has."""


class Codec(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


TEXT, COUNT, FLAG = Codec(str, str), Codec(int, int), Codec(bool, bool)
# JSON has no NaN or infinity. An undefined number is null, and so is a limit that never applies.
NUMBER = Codec(
    lambda value: float(value) if math.isfinite(value) else None,
    lambda stored: math.nan if stored is None else float(stored),
)
LIMIT = Codec(NUMBER.write, lambda stored: math.inf if stored is None else float(stored))


def optional(codec: Codec) -> Codec:
    return Codec(
        lambda value: None if value is None else codec.write(value),
        lambda stored: None if stored is None else codec.read(stored),
    )


def list_of(codec: Codec, kind: type = list) -> Codec:
    return Codec(
        lambda values: [codec.write(value) for value in values],
        lambda stored: kind(codec.read(each) for each in stored),
    )


def mapping_to(codec: Codec, key: type = str) -> Codec:
    return Codec(
        lambda values: {str(name): codec.write(value) for name, value in values.items()},
        lambda stored: {key(name): codec.read(each) for name, each in stored.items()},
    )


def record(kind: type, /, **keys: Codec) -> Codec:
    """A dataclass as an object. `keys` are the file's own names, in the order of its fields."""
    names = [field.name for field in fields(kind) if field.init]
    pairs = dict(zip(keys, names, strict=True))
    return Codec(
        lambda value: {key: keys[key].write(getattr(value, name)) for key, name in pairs.items()},
        lambda stored: kind(*(codec.read(stored[key]) for key, codec in keys.items())),
    )


def one_of(what: str, kinds: dict[str, tuple[type, Codec]]) -> Codec:
    """A record of any of several classes. Its key "kind" says which."""
    names = {kind: name for name, (kind, _) in kinds.items()}

    def write(value: Any) -> Any:
        if type(value) not in names:
            raise ValueError(f"The {what} {type(value).__name__} has no entry in saved/schema.py.")
        return {"kind": names[type(value)]} | kinds[names[type(value)]][1].write(value)

    def read(stored: Any) -> Any:
        return kinds[known(what, stored["kind"], kinds)][1].read(stored)

    return Codec(write, read)


def known(what: str, name: str, names: Any) -> str:
    if name not in names:
        raise UnknownKindError(f"the {what} {name!r}")
    return name


def _write_array(array: Any) -> Any:
    if 0 < array.size <= _MAX_LISTED and np.isfinite(array).all():
        return array.tolist()
    values = _narrowest(array.ravel())
    # The first bytes of all values come first, and so on, because like bytes compress better.
    planes = np.ascontiguousarray(values.view(np.uint8).reshape(-1, values.itemsize).T)
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)  # Searching further gains nothing here.
    data = compressor.compress(planes.tobytes()) + compressor.flush()
    text = base64.b64encode(data).decode("ascii")
    return {"shape": list(array.shape), "type": values.dtype.str, "data": text}


def _narrowest(values: Any) -> Any:
    with np.errstate(all="ignore"):
        for dtype in _TYPES[:-1]:
            # The first few values rule out most types at no cost.
            parts = values[:100], values
            if all(np.array_equal(part.astype(dtype), part, equal_nan=True) for part in parts):
                return values.astype(dtype)
    return values.astype(_TYPES[-1])


def _read_array(stored: Any, dtype: type) -> Any:
    if not isinstance(stored, dict):
        return np.array(stored, dtype)
    packed, size = np.dtype(stored["type"]), math.prod(stored["shape"])
    data = zlib.decompressobj().decompress(base64.b64decode(stored["data"]), size * 8 + 1)
    planes = np.frombuffer(data, np.uint8).reshape(packed.itemsize, size)
    return np.ascontiguousarray(planes.T).view(packed).astype(dtype).reshape(stored["shape"])


FLOATS = Codec(_write_array, lambda stored: _read_array(stored, float))
COUNTS = Codec(_write_array, lambda stored: _read_array(stored, np.int64))
LISTED_FLOATS = Codec(np.ndarray.tolist, FLOATS.read)  # for what users' own programs read
LISTED_COUNTS = Codec(np.ndarray.tolist, COUNTS.read)
