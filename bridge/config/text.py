"""Reads a file as text: UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""

import json
import re
from pathlib import Path

from bridge.errors import ConfigError

UNDECODABLE = "\N{REPLACEMENT CHARACTER}"

# Two letters of a legacy code page can happen to be the UTF-8 of a control code or a line break.
_MISDECODED = re.compile("[\x80-\x9f\u2028\u2029\ufffe\uffff]")


def decode(content: bytes) -> str:
    """Decode bytes. Invalid ones become `UNDECODABLE`, since they do no harm in a comment."""
    text = content.decode(json.detect_encoding(content), errors="replace")
    return _MISDECODED.sub(UNDECODABLE, text) if UNDECODABLE in text else text


def read_text(path: Path, limit: int | None = None) -> str:
    """Read a file as text, up to `limit` bytes, since a pipe or a device has no known size."""
    try:
        with path.open("rb") as stream:
            content = stream.read(-1 if limit is None else limit + 1)
    except OSError as error:
        fix = f"check the path; the working folder is {Path.cwd()}"
        raise ConfigError(f"cannot be read: {error.strerror}", where=path, fix=fix) from None
    if limit is not None and len(content) > limit:
        problem = f"this file is larger than {limit:,} bytes, the limit for a config"
        raise ConfigError(problem, where=f"{path}:1", fix="move the data to its own file")
    return decode(content)


def fence_in(line: str) -> str | None:
    """Return the fix if the line is a Markdown fence that was copied with the config."""
    return "delete the ``` lines, which are Markdown" if line.lstrip().startswith("```") else None


def not_utf8(where: str) -> ConfigError:
    return ConfigError("this text is not UTF-8", where=where, fix="save the file as UTF-8")
