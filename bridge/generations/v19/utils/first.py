"""Helpers whose results changed in the course of 19.x, as they first were."""

import base64
import hashlib
from typing import Any

import numpy as np

from bridge.utils import arrays, selectors
from bridge.utils.misc import make_hashable


def make_hash_sha256(o: Any) -> str:
    return base64.b64encode(hashlib.sha256(repr(make_hashable(o)).encode()).digest()).decode()


def get_hash(o: Any) -> str:
    """Unlike later digests, it may hold `/` and `+`."""
    return make_hash_sha256(make_hashable(o))


def get_short_hash(o: Any) -> str:
    return get_hash(o)[:6]


def geometric_cumsum(alpha: float, x: Any) -> np.ndarray:
    """Discounted sums along each row."""
    return arrays.geometric_cumsum(alpha, np.atleast_2d(x).T).T


def get_dictkey_auto_fn(key: Any) -> selectors.Selector:
    """The selector for a kind of key. None takes everything, and `"__all__"` is a plain key."""
    if isinstance(key, list | tuple | dict):
        return selectors.get_dictkey_auto_fn(key)
    return selectors.get_key_str if isinstance(key, str) else selectors.get_key_all
