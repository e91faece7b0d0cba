"""Splitting DataFrames and CSV files into folds, with scikit-learn's random draws."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bridge.base.extras import require
from bridge.errors import UsageError
from bridge.utils.dataframes import DataFrame, DictDataset, dataframe_to_list, map_dataframe, pandas
from bridge.utils.misc import args_are_not_none


def _selection() -> Any:
    return require("sklearn.model_selection", "splitting data")


def _shuffled(items: Any, random_state: int) -> Any:
    return require("sklearn.utils", "splitting data").shuffle(items, random_state=random_state)


def _numbered(folds: Iterable[DataFrame]) -> DataFrame:
    return pandas().concat(fold.assign(fold=number) for number, fold in enumerate(folds))


def split_dataset_train_test(
    dataset: DictDataset, **train_test_split_args: Any
) -> tuple[DictDataset, DictDataset]:
    """Split each label's items separately."""
    train: DictDataset = defaultdict(list)
    test: DictDataset = defaultdict(list)
    for label, items in dataset.items():
        parts = _selection().train_test_split(list(items), **train_test_split_args)
        train[label], test[label] = parts
    return train, test


def split_dataframe_train_test(dataframe: DataFrame, **train_test_split_args: Any) -> Any:
    return tuple(_selection().train_test_split(dataframe, **train_test_split_args))


def default_fold_split(dataframe: DataFrame, random_state: int = 42, n_folds: int = 5) -> DataFrame:
    """Return a shuffled copy with a `fold` column."""
    order = _shuffled(np.arange(len(dataframe)), random_state)
    return _numbered(dataframe.iloc[rows] for rows in np.array_split(order, n_folds))


def stratified_fold_split(
    dataframe: DataFrame, class_column: str, random_state: int = 42, n_folds: int = 5
) -> DataFrame:
    """Add a `fold` column, in place, so that each fold has the same mix of classes."""
    splitter = _selection().StratifiedKFold(n_folds, shuffle=True, random_state=random_state)
    labels = dataframe[class_column]
    folds = np.empty(len(labels), dtype=int)
    for number, (_, rows) in enumerate(splitter.split(folds, labels)):
        folds[rows] = number
    dataframe["fold"] = folds
    return dataframe


def column_fold_split(
    dataframe: DataFrame, column: str, random_state: int = 42, n_folds: int = 5
) -> DataFrame:
    """Return a copy with a `fold` column, in which rows that agree in `column` share a fold."""
    values = dataframe[column]
    groups = np.array_split(_shuffled(sorted(values.unique()), random_state), n_folds)
    return _numbered(dataframe[values.isin(group)] for group in groups)


def folds_to_list(folds: Any) -> list[int]:
    """Return the distinct numbers in a sequence, or in a text such as `"0,1,2"`, sorted."""
    if isinstance(folds, int):
        return [folds]
    return sorted(set(map(int, folds.split(",") if isinstance(folds, str) else folds)))


def _with_classes(frame: DataFrame, tag_column: Any, class_column: Any, tag2class: Any) -> Any:
    if frame.columns.empty or not args_are_not_none(tag_column, class_column, tag2class):
        return frame
    return map_dataframe(frame, tag_column, class_column, tag2class)


def split_dataframe(
    dataframe: DataFrame,
    train_folds: Any,
    valid_folds: Any = None,
    infer_folds: Any = None,
    tag2class: Mapping[str, Any] | None = None,
    tag_column: str | None = None,
    class_column: str | None = None,
    seed: int = 42,
    n_folds: int = 5,
) -> tuple[DataFrame, ...]:
    """Return all rows, then the train, valid (by default all others) and infer rows."""
    if train_folds is None:
        raise UsageError("train_folds is missing", fix="name the folds to train on, as in '0,1,2'")
    rows = _with_classes(dataframe, tag_column, class_column, tag2class)
    if class_column is None:
        rows = default_fold_split(rows, seed, n_folds)
    else:
        rows = stratified_fold_split(rows, class_column, seed, n_folds)
    train = rows["fold"].isin(folds_to_list(train_folds))
    valid = ~train if valid_folds is None else rows["fold"].isin(folds_to_list(valid_folds))
    infer = rows["fold"].isin(folds_to_list([] if infer_folds in (None, "") else infer_folds))
    return rows, rows[train], rows[valid], rows[infer]


def _joined(frames: Iterable[DataFrame]) -> DataFrame:
    filled = [frame for frame in frames if not frame.columns.empty]
    return pandas().concat(filled, ignore_index=True) if filled else pandas().DataFrame()


def merge_multiple_fold_csv(fold_name: str, paths: Any) -> DataFrame:
    """Return the rows of the files that commas separate, with `fold_name` as their `fold`."""
    files = [] if paths is None else str(paths).split(",")
    return _joined(pandas().read_csv(file).assign(fold=fold_name) for file in files)


def read_multiple_dataframes(
    in_csv_train: str | None = None,
    in_csv_valid: str | None = None,
    in_csv_infer: str | None = None,
    tag2class: Mapping[str, Any] | None = None,
    class_column: str | None = None,
    tag_column: str | None = None,
) -> tuple[DataFrame, ...]:
    """Return all rows, then those of each argument. A missing argument gives no rows."""
    files = {"train": in_csv_train, "valid": in_csv_valid, "infer": in_csv_infer}
    parts = [
        _with_classes(merge_multiple_fold_csv(fold, paths), tag_column, class_column, tag2class)
        for fold, paths in files.items()
    ]
    return _joined(parts), *parts


def read_csv_data(
    in_csv: str | None = None,
    train_folds: Any = None,
    valid_folds: Any = None,
    infer_folds: Any = None,
    seed: int = 42,
    n_folds: int = 5,
    in_csv_train: str | None = None,
    in_csv_valid: str | None = None,
    in_csv_infer: str | None = None,
    tag2class: Mapping[str, Any] | None = None,
    class_column: str | None = None,
    tag_column: str | None = None,
) -> tuple[Any, ...]:
    """Return a DataFrame of all rows, then lists of dicts to train, validate and infer on."""
    files = (in_csv_train, in_csv_valid, in_csv_infer)
    if (in_csv is None) == all(file is None for file in files):
        raise UsageError("give either in_csv, or in_csv_train, in_csv_valid and in_csv_infer")
    if in_csv is None:
        rows, *parts = read_multiple_dataframes(*files, tag2class, class_column, tag_column)
    else:
        folds = (train_folds, valid_folds, infer_folds)
        rows, *parts = split_dataframe(
            pandas().read_csv(in_csv), *folds, tag2class, tag_column, class_column, seed, n_folds
        )
    return rows, *(dataframe_to_list(part.drop(columns="fold", errors="ignore")) for part in parts)
