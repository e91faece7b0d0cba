"""Makes albumentations 2 follow the run's seed, as 1.x did.

Its transforms have generators of their own, which the system seeds and which every loader worker
copies. Here, a transform that was given no seed draws from Python's global generator instead.
"""

import functools
import importlib
import random
from collections.abc import Callable
from typing import Any

import numpy as np

_HAS_OWN = "has_own_generators"


def _generator(name: str, shared: Callable[[], Any]) -> property:
    def read(transform: Any) -> Any:
        attributes = vars(transform)
        # A transform that was built before `follow_global_seed` has only its `seed` to go by.
        has_own = attributes.get(_HAS_OWN, attributes.get("seed") is not None)
        return attributes[name] if has_own and name in attributes else shared()

    def write(transform: Any, generator: Any) -> None:
        vars(transform).update({name: generator, _HAS_OWN: True})

    return property(read, write)


def _noting_seed(set_random_seed: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(set_random_seed)
    def set_and_note(transform: Any, seed: int | None) -> None:
        set_random_seed(transform, seed)
        if seed is None:
            vars(transform)[_HAS_OWN] = False

    return set_and_note


def _numpy_generator() -> np.random.Generator:
    return np.random.default_rng(random.getrandbits(64))


def follow_global_seed() -> None:
    library = importlib.import_module("albumentations")
    for name in ("BasicTransform", "BaseCompose"):
        base: Any = getattr(library, name, None)
        if hasattr(base, "set_random_seed") and not hasattr(base, "py_random"):
            base.py_random = _generator("py_random", lambda: random)
            base.random_generator = _generator("random_generator", _numpy_generator)
            base.set_random_seed = _noting_seed(base.set_random_seed)
