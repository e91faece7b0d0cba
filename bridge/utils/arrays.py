"""NumPy helpers."""

from typing import Any

import numpy as np

from bridge.errors import UsageError
from bridge.notices import notify


def check_smoothing(smoothing: float | None) -> None:
    if smoothing is not None and not 0 < smoothing < 1:
        raise UsageError(f"smoothing must lie between 0 and 1, not {smoothing}")


def get_one_hot(label: Any, num_classes: int, smoothing: float | None = None) -> np.ndarray:
    """Return a float32 row with 1 at `label`, of which `smoothing` goes to the other classes."""
    if not num_classes or label is None or not 0 <= label < num_classes or label != int(label):
        raise UsageError(f"the label {label} is not one of {num_classes} classes, counted from 0")
    check_smoothing(smoothing)
    row = np.full(num_classes, smoothing / (num_classes - 1) if smoothing else 0, np.float32)
    row[int(label)] = 1 - (smoothing or 0)
    return row


def np_softmax(x: Any) -> np.ndarray:
    """Apply softmax over the last axis."""
    powers = np.exp(x - np.max(x, axis=-1, keepdims=True))
    if powers.ndim > 1 and powers.shape[-1] == powers.shape[-2] > 1:
        notify("np_softmax makes each row sum to 1; Catalyst mixed up a square array's rows")
    return powers / powers.sum(axis=-1, keepdims=True)


def geometric_cumsum(alpha: float, x: Any) -> np.ndarray:
    """Return discounted sums down a matrix: row `t` is `x[t] + alpha * x[t + 1] + ...`."""
    sums = np.array(x, dtype=np.float64)
    if sums.ndim != 2:
        raise UsageError(f"x must be a matrix, but has the shape {sums.shape}")
    for row in reversed(range(len(sums) - 1)):
        sums[row] += alpha * sums[row + 1]
    return sums


def structed2dict(array: Any) -> Any:
    """Return a structured array as a dict of its fields; anything else as it is."""
    if isinstance(array, np.ndarray | np.void) and array.dtype.fields is not None:
        return {field: array[field] for field in array.dtype.fields}
    return array


def dict2structed(array: Any) -> Any:
    """Return a dict of equally long arrays as a structured array; anything else as it is."""
    if not isinstance(array, dict):
        return array
    fields = [(name, column.dtype, column.shape[1:]) for name, column in array.items()]
    rows = np.empty(max(map(len, array.values()), default=0), dtype=fields)
    for name, column in array.items():
        rows[name] = column
    return rows


def append_dict(dict1: dict[Any, Any], dict2: dict[Any, Any]) -> dict[Any, Any]:
    """Extend each array of `dict1`, in place, by that of `dict2`."""
    dict1.update({key: np.concatenate((head, dict2[key])) for key, head in dict1.items()})
    return dict1


class Seeder:
    """Returns lists of seeds from a generator of its own."""

    def __init__(self, init_seed: int = 0, max_seed: int | None = None) -> None:
        self.rng = np.random.RandomState(init_seed)
        self.max = max_seed or 2**31 - 1

    def __call__(self, size: int = 1) -> list[int]:
        return self.rng.randint(self.max, size=size).tolist()
