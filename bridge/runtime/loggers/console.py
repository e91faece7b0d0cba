"""What a run shows on the console."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

from lightning.pytorch.loggers import Logger
from tqdm import tqdm

from bridge.base.numbers import numeric_items
from bridge.base.ranks import is_main_process


def say(text: str) -> None:
    """Print a line, on rank 0 alone, above the progress bar."""
    if is_main_process():
        tqdm.write(text, file=sys.stdout)


def as_cells(metrics: Mapping[str, Any], cell: Callable[[str, float], str]) -> str:
    return " | ".join(cell(*metric) for metric in sorted(numeric_items(metrics).items()))


class ConsoleLine(Logger):
    """Prints a title that says where the run is, then the numbers as `cell` formats them."""

    def __init__(self, title: str, cell: Callable[[str, float], str] = "{}: {}".format) -> None:
        super().__init__()
        self._title, self._cell = title, cell

    @property
    def name(self) -> str:
        return "console"

    @property
    def version(self) -> None:
        return None

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        say(f"{self._title}: {params}")

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        say(self.text(metrics))

    def text(self, metrics: Mapping[str, Any]) -> str:
        return f"{self._title} {as_cells(metrics, self._cell)}"


class OwnsNoBar:
    """Mixin with a disabled `tqdm` for users' subclasses to call. Lightning shows the real bar."""

    tqdm: Any = tqdm(disable=True)
    step = 0
