"""Objects as bytes: pickled, and under the setting `use_lz4` compressed to base64 text."""

import base64
import pickle
from typing import Any

import numpy as np

from bridge.base.extras import require
from bridge.utils.settings import SETTINGS


def serialize(data: Any) -> bytes:
    return pickle.dumps(data)


def deserialize(data: bytes) -> Any:
    """Unpickle data. That can run code, so pass only what you trust."""
    return pickle.loads(data)


def pickle_deserialize(bytes: Any) -> Any:
    return deserialize(bytes)


def _lz4() -> Any:
    return require("lz4.frame", "compression")


def is_compressed(data: Any) -> bool:
    return isinstance(data, bytes | str)


def compress(data: Any) -> Any:
    if not SETTINGS.use_lz4:
        return data
    return base64.b64encode(_lz4().compress(serialize(data))).decode("ascii")


def _expand(text: bytes | str) -> Any:
    return deserialize(_lz4().decompress(base64.b64decode(text)))


def decompress(data: Any) -> Any:
    return _expand(data) if SETTINGS.use_lz4 else data


def compress_if_needed(data: Any) -> Any:
    return compress(data) if isinstance(data, np.ndarray) else data


def decompress_if_needed(data: Any) -> Any:
    return decompress(data) if is_compressed(data) else data


def pack(data: Any) -> Any:
    return compress(data) if SETTINGS.use_lz4 else serialize(data)


def pack_if_needed(data: Any) -> Any:
    return compress_if_needed(data) if SETTINGS.use_lz4 else serialize(data)


def unpack(data: Any) -> Any:
    """Undo `pack`, whether or not it compressed."""
    is_pickle = isinstance(data, bytes) and data.startswith(pickle.PROTO)
    return deserialize(data) if is_pickle else _expand(data)


def unpack_if_needed(data: Any) -> Any:
    return unpack(data) if is_compressed(data) else data
