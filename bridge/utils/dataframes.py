"""Labelled files as dicts and DataFrames."""

import glob
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tqdm.auto import tqdm

from bridge.base.extras import require
from bridge.errors import UnsupportedError
from bridge.notices import notify

DataFrame = Any
DictDataset = dict[str, Any]


def pandas() -> Any:
    return require("pandas", "working with DataFrames")


def list_by_folder(
    dirs: str, find: Callable[[str], Iterable[str]], process_fn: Callable[[str], Any] | None
) -> DictDataset:
    """Return what `find` gives for each folder's glob, under the folder's name."""
    matches = (path for mask in dirs.split() for path in glob.glob(os.path.expanduser(mask)))
    dataset: DictDataset = defaultdict(list)
    for folder in sorted(filter(os.path.isdir, matches)):
        files = sorted(find(glob.escape(folder)))
        dataset[os.path.basename(folder.rstrip("/"))].extend(map(process_fn or str, files))
    return dataset


def create_dataset(
    dirs: str,
    extension: str | None = None,
    process_fn: Callable[[str], Any] | None = None,
    recursive: bool = False,
) -> DictDataset:
    """Return `{folder name: files}` for the folders that match globs, which spaces separate."""
    mask = f"{'**/' if recursive else ''}{extension or '*'}"

    def find(folder: str) -> Iterable[str]:
        return filter(os.path.isfile, glob.glob(f"{folder}/{mask}", recursive=recursive))

    return list_by_folder(dirs, find, process_fn)


def create_dataframe(dataset: Mapping[str, Sequence[Any]], **dataframe_args: Any) -> DataFrame:
    """Return a row of label and item for each item."""
    rows = [(label, item) for label in dataset for item in dataset[label]]
    return pandas().DataFrame(rows, **dataframe_args)


def dataframe_to_list(dataframe: DataFrame) -> list[dict[Any, Any]]:
    return dataframe.to_dict(orient="records")


def get_dataset_labeling(dataframe: DataFrame, tag_column: str) -> dict[str, int]:
    """Return the index of each class, in sorted order, under its name as text."""
    classes = sorted(dataframe[tag_column].unique())
    return {str(name): index for index, name in enumerate(classes)}


def map_dataframe(
    dataframe: DataFrame,
    tag_column: str,
    class_column: str,
    tag2class: Mapping[str, Any],
    verbose: bool = False,
) -> DataFrame:
    """Return a copy whose `class_column` holds the class of each row's tag."""
    mapped = dataframe.copy()
    tags = tqdm(dataframe[tag_column]) if verbose else dataframe[tag_column]
    mapped[class_column] = [tag2class[str(tag)] for tag in tags]
    return mapped


def separate_tags(dataframe: DataFrame, tag_column: str = "tag", tag_delim: str = ",") -> DataFrame:
    """Return a row for each tag of each row."""
    rows = dataframe_to_list(dataframe)
    return pandas().DataFrame(
        [{**row, tag_column: tag} for row in rows for tag in row[tag_column].split(tag_delim)]
    )


def balance_classes(
    dataframe: DataFrame,
    class_column: str = "label",
    random_state: int = 42,
    how: str | int = "downsampling",
) -> DataFrame:
    """Return equally many rows per class: as many as the rarest, the commonest, or `how`."""
    if not isinstance(how, int) and how not in ("downsampling", "upsampling"):
        raise UnsupportedError(f"how must be 'downsampling', 'upsampling' or a count, not {how!r}")
    labels = dataframe[class_column]
    classes = [dataframe[labels == label] for label in sorted(labels.unique())]
    size = how if isinstance(how, int) else (max if how == "upsampling" else min)(map(len, classes))
    draw = {"replace": how != "downsampling", "random_state": random_state}
    if draw["replace"] and size <= max(map(len, classes)):
        notify(
            "balance_classes draws from classes that have enough rows with replacement, "
            "as Catalyst did, so it repeats some of their rows and loses others"
        )
    parts = []
    for rows in classes:
        lacking = size - len(rows)
        parts += (
            [rows, rows.sample(lacking, **draw)] if lacking > 0 else [rows.sample(size, **draw)]
        )
    return pandas().concat(parts)
