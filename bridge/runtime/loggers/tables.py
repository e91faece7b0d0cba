"""CSV files of metrics, in which every value stays under its own name."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger

from bridge.base.files import append, replacing, reporting_write_errors, write_text
from bridge.base.ranks import is_main_process
from bridge.base.state import Stateful, keys


class _Table(Stateful, Logger):
    _state_keys = keys(columns="_columns")

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self._columns: list[str] = []

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def version(self) -> None:
        return None

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """A table has no place for them."""


class MetricTable(_Table):
    """`step`, then the metrics by name. Goes on in an existing file, and widens it as needed."""

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if not is_main_process():
            return
        # A metric called `step` gets a column of its own.
        cells = {str(name): value for name, value in metrics.items()}
        has_header = bool(self._columns) and self.path.exists()
        if not has_header or not cells.keys() <= set(self._columns[1:]):
            self._rewrite(set(cells))
        row = _lines([[step, *(cells.get(name, "") for name in self._columns[1:])]])
        append(self.path, row.encode("utf-8", "backslashreplace"))

    def _rewrite(self, names: set[str]) -> None:
        with reporting_write_errors(self.path):
            earlier = self._read()
        columns = sorted(names.union(*(cells for _, cells in earlier)))
        self._columns = ["step", *columns]
        rows = [[step, *(cells.get(name, "") for name in columns)] for step, cells in earlier]
        write_text(self.path, _lines([self._columns, *rows]))

    def _read(self) -> list[tuple[str, dict[str, str]]]:
        """The rows so far. Catalyst wrote a new header for each run, and values beyond it."""
        if not self.path.exists():
            return []
        rows, names = [], []
        with self.path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            for step, *values in filter(None, csv.reader(file)):
                if step == "step":
                    names = values
                else:
                    unnamed = [f"unnamed_{index}" for index in range(len(names), len(values))]
                    rows.append((step, dict(zip([*names, *unnamed], values, strict=False))))
        return rows


class RunTable(_Table):
    """One run's rows, under a header of their own that widens as needed, after earlier runs'."""

    _state_keys = keys(rows="_rows")

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with reporting_write_errors(path):
            self._earlier = path.read_bytes() if path.exists() else b""
        self._rows: list[tuple[int | None, Mapping[str, Any]]] = []

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if not is_main_process():
            return
        self._rows.append((step, metrics))
        columns = sorted({*self._columns, *metrics})
        if columns == self._columns and len(self._rows) > 1 and self.path.exists():
            append(self.path, self._text(self._rows[-1:]))
            return
        self._columns = columns
        with replacing(self.path) as stream:
            header = ("step", dict(zip(columns, columns, strict=True)))
            stream.write(self._earlier + self._text([header, *self._rows]))

    def _text(self, rows: list[Any]) -> bytes:
        lines = []
        for step, cells in rows:
            # As in Catalyst, a row ends at its last value.
            width = max((n for n, name in enumerate(self._columns, 1) if name in cells), default=0)
            lines.append([step, *(cells.get(name, "") for name in self._columns[:width])])
        return _lines(lines).encode("utf-8", "backslashreplace")


def _lines(rows: list[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
