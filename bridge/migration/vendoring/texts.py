"""The dotted paths that a project spells as text: in YAML, strings and a notebook's magics."""

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst
import yaml

from bridge.migration.code.editing import Edits
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.rules.moved_imports import Homes
from bridge.migration.code.served import Served
from bridge.migration.code.source import Source

_PATH = re.compile(r"(bridge|catalyst)(\.\w+)+")
IN_A_COMMAND = re.compile(
    r"(from|import|-m)\s+(bridge|catalyst)\b|\bcatalyst-(dl|run|data|contrib|tune)\b|!bridge "
    r"|\bcatalyst\.\w"
)


class Scalar(NamedTuple):
    text: str
    line: int
    start: int
    end: int


def path_in(text: object, served: Served) -> str | None:
    """The path that a text is, if it leads into bridge or Catalyst. `catalyst.txt` does not."""
    if not (isinstance(text, str) and _PATH.fullmatch(text)):
        return None
    is_known = served.look_up(".".join(text.split(".")[:2])) is not None
    return served.canonical(text) if is_known else None


def scalars_in(content: bytes) -> Iterator[Scalar]:
    """A file that is not YAML is some other program's data."""
    with contextlib.suppress(yaml.YAMLError, UnicodeDecodeError):
        for token in yaml.scan(content.decode(), yaml.SafeLoader):
            if isinstance(token, yaml.ScalarToken):
                start, end = token.start_mark, token.end_mark
                yield Scalar(token.value, start.line + 1, start.index, end.index)


def rewrite_yaml(content: bytes, served: Served, homes: Homes) -> bytes:
    for scalar in reversed(list(scalars_in(content))):
        if (path := path_in(scalar.text, served)) and (home := homes(path)):
            text = content.decode()
            written = text[scalar.start : scalar.end].replace(scalar.text, home)
            content = (text[: scalar.start] + written + text[scalar.end :]).encode()
    return content


def strings_in(source: Source) -> Iterator[tuple[cst.SimpleString, str]]:
    """Without quoted annotations, which are code."""
    for node in source.find(cst.SimpleString):
        if not source.enclosing(node, cst.Annotation):
            yield node, node.raw_value


def rewrite_strings(project: CopiedProject, source: Source, homes: Homes) -> cst.Module:
    edits = Edits(source)
    for node, text in strings_in(source):
        if (path := path_in(text, project.served)) and (home := homes(path)):
            edits.replace_name(node, text, home)
    return edits.apply()
