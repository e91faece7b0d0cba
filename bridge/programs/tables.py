"""The CSV files of `tag2label` and `split-dataframe`, whose cells are passed on as written."""

import csv
import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bridge.base.files import write_text
from bridge.errors import UsageError, suggest
from bridge.utils.dataframes import DataFrame, pandas

_StrPath = str | os.PathLike[str]
_SAVE_AS = "save the file as CSV in UTF-8, with commas, and with the header in its first line"


@dataclass(frozen=True)
class Table:
    path: _StrPath
    cells: DataFrame
    """As text, indexed by their line in the file."""

    def texts(self, column: str) -> Any:
        """A column in which every row has a value."""
        if column not in self.cells:
            fix = suggest(column, self.cells.columns)
            raise UsageError(f"there is no column `{column}`", where=f"{self.path}:1", fix=fix)
        texts = self.cells[column]
        for line in texts.index[texts.str.strip() == ""]:
            fix = "fill it in, or delete the row"
            raise UsageError(f"`{column}` is empty", where=f"{self.path}:{line}", fix=fix)
        return texts

    def values(self, column: str) -> Any:
        """That column as numbers if pandas reads it so, as Catalyst did and a project will."""
        text = io.StringIO(self.texts(column).to_csv(index=False))
        typed = pandas().read_csv(text, keep_default_na=False, low_memory=False)
        return typed.iloc[:, 0].set_axis(self.cells.index)


def read_text(path: _StrPath) -> str:
    try:
        return Path(path).read_bytes().decode("utf-8-sig")
    except OSError as error:
        fix = f"check the path; the working folder is {Path.cwd()}"
        raise UsageError(f"cannot be read: {error.strerror}", where=path, fix=fix) from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        fix = "save the file as UTF-8"
        raise UsageError("this text is not UTF-8", where=f"{path}:{line}", fix=fix) from None


def _rows_by_line(path: _StrPath) -> dict[int, list[str]]:
    """Without the empty rows."""
    reader = csv.reader(io.StringIO(text := read_text(path), newline=""), strict=True)
    if "\0" in text:
        raise UsageError("this text is not UTF-8", where=f"{path}:1", fix=_SAVE_AS)
    rows, line, limit = {}, 1, csv.field_size_limit(len(text) + 1)  # encoded masks are long cells
    try:
        for row in reader:
            if any(map(str.strip, row)):
                rows[line] = row
            line = reader.line_num + 1
    except csv.Error as error:
        fix = f"close each quoted cell, and double the quotes inside it; {_SAVE_AS}"
        raise UsageError(f"this is not CSV: {error}", where=f"{path}:{line}", fix=fix) from None
    finally:
        csv.field_size_limit(limit)
    return rows


def read_table(path: _StrPath) -> Table:
    rows = _rows_by_line(path)
    if len(rows) < 2:
        raise UsageError("there are no rows below a header", where=f"{path}:1", fix=_SAVE_AS)
    header = rows.pop(first := next(iter(rows)))
    if len(header) == 1 and any(separator in header[0] for separator in ";\t|"):
        problem = "the header's columns are not separated by commas"
        raise UsageError(problem, where=f"{path}:{first}", fix=_SAVE_AS)
    while not header[-1].strip():
        header.pop()
    for line, row in rows.items():
        if any(map(str.strip, row[len(header) :])):
            problem = f"this row has more cells than the {len(header)} of the header, line {first}"
            fix = f"quote the cells that hold a comma; {_SAVE_AS}"
            raise UsageError(problem, where=f"{path}:{line}", fix=fix)
        if row == header:
            raise UsageError(
                "the header is repeated", where=f"{path}:{line}", fix="delete this row"
            )
    # These are the names that pandas gives to unnamed and repeated columns.
    columns = pandas().read_csv(io.StringIO(_as_csv(pandas().DataFrame(columns=header)))).columns
    cells = [(row + [""] * len(header))[: len(header)] for row in rows.values()]
    return Table(path, pandas().DataFrame(cells, index=list(rows), columns=columns))


def _as_csv(rows: DataFrame) -> str:
    return rows.to_csv(index=False)


def write_table(path: _StrPath, rows: DataFrame) -> None:
    write_text(path, _as_csv(rows))
