"""`split-dataframe`: a table with a `fold` column, and its train, valid and infer rows."""

import argparse
import json
from typing import Any

from bridge.errors import UsageError, suggest
from bridge.notices import notify
from bridge.programs.flags import Flag, add_flags, parser_of
from bridge.programs.outputs import refuse_overwriting
from bridge.programs.tables import Table, read_table, read_text, write_table
from bridge.utils import folds

_PARTS = ("", "_train", "_valid", "_infer")
_FLAGS = (
    Flag("--in-csv", "the table to split", required=True),
    Flag("--out-csv", "NAME.csv, beside which go NAME_train.csv and the others", required=True),
    Flag("-n --n-folds", "how many folds to make", "-20.1", type=int, default=5),
    Flag("-n --num-folds", "how many folds to make", "20.1.1-", type=int, default=5),
    Flag("-t --train-folds", "such as 0,1,2", required=True),
    Flag("-v --valid-folds", "by default all the others"),
    Flag("-i --infer-folds", "by default none"),
    Flag("--tag2class", "a JSON file with each tag's class, as tag2label writes it"),
    Flag("--tag-column", "the column of the tags"),
    Flag("--class-column", "the column of the classes, which each fold gets a fair share of"),
    Flag("--seed", "the seed of the split", type=int, default=42),
)


def build_args(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    return add_flags(parser, _FLAGS)


def parse_args() -> tuple[argparse.Namespace, list[str]]:
    return parser_of(_FLAGS).parse_known_args()


def main(args: argparse.Namespace, uargs: Any = None) -> None:
    outputs = [f"{str(args.out_csv).removesuffix('.csv')}{part}.csv" for part in _PARTS]
    refuse_overwriting([args.in_csv, args.tag2class], outputs)
    count = args.num_folds if "num_folds" in args else args.n_folds
    train, valid, infer = (_fold_numbers(args, part, count) for part in ("train", "valid", "infer"))
    if shared := set(train or ()) & set(valid or ()):
        notify(f"the folds {sorted(shared)} are both trained and validated on")
    table = read_table(args.in_csv)
    rows, keys = table.cells.copy(), table.cells[[]].copy()
    if None not in (args.tag2class, args.tag_column, args.class_column):
        classes = _classes_of(table, args.tag_column, args.tag2class)
        keys["class"] = rows[args.class_column] = classes
    elif args.tag2class is not None:
        notify("--tag2class is not applied without --tag-column and --class-column, as in Catalyst")
    if args.class_column is not None and "class" not in keys:
        keys["class"] = table.values(args.class_column)
    by = "class" if "class" in keys else None
    try:
        parts = folds.split_dataframe(
            keys, train, valid, infer, class_column=by, seed=args.seed, n_folds=count
        )
    except ValueError as error:  # scikit-learn's verdict on the classes and the number of folds
        fix = "make fewer folds, or name another --class-column"
        raise UsageError(f"cannot be split: {error}", where=args.in_csv, fix=fix) from None
    for path, part in zip(outputs, parts, strict=True):
        write_table(path, rows.loc[part.index].assign(fold=part["fold"]))


def _fold_numbers(args: argparse.Namespace, part: str, count: int) -> Any:
    if (text := vars(args)[f"{part}_folds"]) is None:
        return None
    try:
        numbers = folds.folds_to_list(text)
    except ValueError:
        fix = "write them as in 0,1,2"
        raise UsageError(f"--{part}-folds {text!r} is no list of folds", fix=fix) from None
    if absent := [number for number in numbers if not 0 <= number < count]:
        notify(f"--{part}-folds names {absent}, but the {count} folds are 0 to {count - 1}")
    return numbers


def _classes_of(table: Table, column: str, path: str) -> list[Any]:
    fix = 'write it as in {"cat": 0, "dog": 1}'
    try:
        classes = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        where = f"{path}:{error.lineno}"
        raise UsageError(f"this is not JSON: {error.msg}", where=where, fix=fix) from None
    if not isinstance(classes, dict):
        raise UsageError("this is no mapping of tags to classes", where=f"{path}:1", fix=fix)
    found = []
    for (line, text), value in zip(table.texts(column).items(), table.values(column), strict=True):
        # A folder's tag `007` is a key as it stands, and that of a column of numbers is `7`.
        key = str(value) if str(value) in classes and text not in classes else text
        if key not in classes:
            where = f"{table.path}:{line}"
            raise UsageError(f"{path} has no tag `{text}`", where=where, fix=suggest(text, classes))
        found.append(classes[key])
    return found
