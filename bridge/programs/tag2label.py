"""`tag2label`: a table of files and their tags, and a number for each tag."""

import argparse
import glob
import json
import os
import unicodedata
from collections import defaultdict
from typing import Any

from bridge.base.files import write_text
from bridge.errors import UsageError
from bridge.notices import notify
from bridge.programs.flags import Flag, add_flags, parser_of, switch
from bridge.programs.outputs import refuse_overwriting
from bridge.programs.release import is_within
from bridge.programs.tables import read_table, write_table
from bridge.utils import dataframes
from bridge.utils.dataframes import DataFrame

_WITH_RECURSION = "19.12.3-"
_FLAGS = (
    Flag("--in-csv", "a table with a column of tags"),
    Flag("--in-dir", "or folders, separated by commas, with a subfolder for each tag"),
    Flag("--out-dataset", "the CSV file to write", required=True),
    Flag("--out-labeling", "the JSON file to write, with each tag's number", required=True),
    Flag("--tag-column", "the column of the tags", default="tag"),
    Flag("--tag-delim", "what separates several tags in one cell"),
    switch("--recursive", "also list the files deeper down", _WITH_RECURSION, default=False),
)


def build_args(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    return add_flags(parser, _FLAGS)


def parse_args() -> argparse.Namespace:
    return parser_of(_FLAGS).parse_args()


def prepare_df_from_dirs(in_dirs: str, tag_column_name: str, recursive: bool = False) -> DataFrame:
    """A tag and a `filepath` for each file. With several folders, a path begins with its own."""
    roots = [f"{folder.rstrip('/')}/" for folder in in_dirs.strip(",").split(",")]
    rows = []
    for root in roots:
        prefix = f"{root.split('/')[-2]}/" if len(roots) > 1 else ""
        for tag, paths in _files_by_tag(root, recursive).items():
            rows += [
                (tag, prefix + path.removeprefix(root) if path.startswith(root) else path)
                for path in paths
            ]
    return dataframes.pandas().DataFrame(rows, columns=[tag_column_name, "filepath"])


def _files_by_tag(root: str, recursive: bool) -> dict[str, list[str]]:
    expanded = os.path.expanduser(root)
    pattern = glob.escape(expanded) if os.path.isdir(expanded) else expanded
    # Before `--recursive` came, a folder inside a tag's folder was listed as a sample.
    is_sample = os.path.isfile if is_within(_WITH_RECURSION) else os.path.lexists
    found: dict[str, list[str]] = defaultdict(list)
    for folder in sorted(filter(os.path.isdir, glob.glob(f"{pattern}*"))):
        entries = glob.glob(f"{glob.escape(folder)}/{'**/*' if recursive else '*'}", recursive=True)
        found[os.path.basename(folder)] += sorted(filter(is_sample, entries))
    if not any(found.values()):
        fix = "name a folder that has a subfolder of files for each tag"
        raise UsageError("there are no files in subfolders here", where=root, fix=fix)
    return found


def main(args: argparse.Namespace, _: Any = None) -> None:
    refuse_overwriting([args.in_csv], [args.out_dataset, args.out_labeling])
    column = args.tag_column
    if args.in_csv is not None:
        if args.in_dir is not None:
            notify("--in-dir is not read beside --in-csv, as in Catalyst")
        table = read_table(args.in_csv)
        rows, tags = table.cells, table.values(column)
    elif args.in_dir is not None:
        rows = prepare_df_from_dirs(args.in_dir, column, vars(args).get("recursive", False))
        tags = rows[column]
    else:
        raise UsageError("there is nothing to read", fix="pass --in-csv FILE or --in-dir FOLDER")
    if args.tag_delim:
        rows = dataframes.separate_tags(rows, column, args.tag_delim)
        tags = rows[column]
    labeling = dataframes.get_dataset_labeling(tags.to_frame(column), column)
    spellings = {unicodedata.normalize("NFKC", tag).strip().lower() for tag in rows[column]}
    if len(labeling) != len(spellings):
        notify(
            f"some tags in `{column}` are spelt in two ways. As in Catalyst, each spelling of a "
            "text is a class of its own, and those of a number are one"
        )
    print("Num classes: ", len(labeling))
    write_text(args.out_labeling, json.dumps(labeling, indent=4))
    write_table(args.out_dataset, rows)
