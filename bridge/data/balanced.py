"""Samplers that even out the classes of an epoch. They draw from NumPy's global generator."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from torch.utils.data import Sampler

from bridge.base.state import Stateful, keys
from bridge.errors import UsageError
from bridge.notices import notify

FEW_SAMPLES = 100


def rows_by_label(labels: np.ndarray) -> dict[Any, list[int]]:
    return {label: np.flatnonzero(labels == label).tolist() for label in set(labels)}


def draw_rows(rows: list[int], count: int) -> list[int]:
    """Return `count` of the rows, with repeats only if there are too few."""
    return np.random.choice(rows, count, replace=count > len(rows)).tolist()


def _draw_epoch(rows: Mapping[Any, list[int]], counts: Mapping[Any, int]) -> list[int]:
    drawn = [row for label in sorted(rows) for row in draw_rows(rows[label], counts[label])]
    np.random.shuffle(drawn)
    return drawn


def _unknown_mode(mode: Any) -> UsageError:
    return UsageError(f"mode must be 'downsampling', 'upsampling' or a count, not {mode!r}")


class BalanceClassSampler(Sampler[int]):
    """Draws equally many rows per class: as many as the rarest, the commonest, or `mode`."""

    def __init__(self, labels: Any, mode: str | int = "downsampling") -> None:
        self.labels = np.array(labels)
        self.lbl2idx = rows_by_label(self.labels)
        self.samples_per_class = self._class_size(mode)
        self.length = self.samples_per_class * len(self.lbl2idx)

    def _class_size(self, mode: Any) -> int:
        if isinstance(mode, np.integer):
            notify(f"BalanceClassSampler draws {mode} rows a class; Catalyst ignored NumPy numbers")
        if isinstance(mode, int | np.integer):
            return int(mode)
        if mode not in ("downsampling", "upsampling"):
            self._on_unknown_mode(mode)
        return (max if mode == "upsampling" else min)(map(len, self.lbl2idx.values()))

    def _on_unknown_mode(self, mode: Any) -> None:
        if mode is not None:
            raise _unknown_mode(mode)

    def _notify_downsampling(self, mode: Any) -> None:
        """Warn and downsample, as early releases did for any word. Refuse a misleading word."""
        if mode is not None and not str(mode).lower().startswith(("down", "under")):
            raise _unknown_mode(mode)
        notify(f"BalanceClassSampler does not know mode={mode!r}, and downsamples as Catalyst did")

    def __iter__(self) -> Iterator[int]:
        return iter(_draw_epoch(self.lbl2idx, dict.fromkeys(self.lbl2idx, self.samples_per_class)))

    def __len__(self) -> int:
        return self.length


class DynamicBalanceClassSampler(Stateful, Sampler[int]):
    """Moves from the data's class ratios to equal classes (Wang et al., 2019).

    In epoch `e` a class has `ratio ** (exp_lambda ** e)` times the rows of the rarest, at most
    `max_d` times. Each `iter()` begins an epoch, after which `len()` is that of the next.
    """

    _state_keys = keys("samples_per_classes length epoch")

    def __init__(
        self,
        labels: Any,
        exp_lambda: float = 0.9,
        start_epoch: int = 0,
        max_d: float | None = None,
        mode: str | int = "downsampling",
        ignore_warning: bool = False,
    ) -> None:
        if not 0 < exp_lambda < 1:
            raise UsageError(f"exp_lambda must lie between 0 and 1, not {exp_lambda}")
        if not isinstance(mode, int) and mode != "downsampling":
            raise UsageError(f"mode must be 'downsampling' or a count, not {mode!r}")
        self.exp_lambda = exp_lambda
        self.epoch = start_epoch
        self.max_d = np.inf if max_d is None else max_d
        self.labels = np.array(labels)
        self.label2idxes = rows_by_label(self.labels)
        rarest = min(map(len, self.label2idxes.values()))
        self.original_d = {label: len(rows) / rarest for label, rows in self.label2idxes.items()}
        self.min_class_size = mode if isinstance(mode, int) else rarest
        if rarest < FEW_SAMPLES and not ignore_warning:
            final = self.min_class_size * len(self.label2idxes)
            notify(f"the rarest class has {rarest} rows, so epochs will shrink to {final} rows")
        self._update()

    def _exp_scheduler(self) -> float:
        return self.exp_lambda**self.epoch

    def _update(self) -> None:
        power = self._exp_scheduler()
        self.samples_per_classes = {
            label: int(min(ratio**power, self.max_d) * self.min_class_size)
            for label, ratio in self.original_d.items()
        }
        self.length = sum(self.samples_per_classes.values())
        self.epoch += 1

    def __iter__(self) -> Iterator[int]:
        drawn = _draw_epoch(self.label2idxes, self.samples_per_classes)
        self._update()
        return iter(drawn)

    def __len__(self) -> int:
        return self.length
