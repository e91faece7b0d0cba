"""The table helpers of 19.x whose arguments or results changed later."""

import glob
from collections.abc import Callable
from typing import Any

from bridge.utils import dataframes
from bridge.utils.dataframes import DataFrame, DictDataset


def create_dataset(
    dirs: str, extension: str | None = None, process_fn: Callable[[str], Any] | None = None
) -> DictDataset:
    """`{folder name: entries}`, in which subfolders count as entries."""
    mask = extension or "*"
    return dataframes.list_by_folder(dirs, lambda folder: glob.glob(f"{folder}/{mask}"), process_fn)


def prepare_dataset_labeling(dataframe: DataFrame, class_column: str) -> dict[str, int]:
    return dataframes.get_dataset_labeling(dataframe, class_column)


def separate_tags(
    dataframe: DataFrame, tag_column: str = "label", tag_delim: str = "-"
) -> DataFrame:
    return dataframes.separate_tags(dataframe, tag_column, tag_delim)
