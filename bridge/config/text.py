"""A file's bytes as text, however an editor saved them."""

import codecs
import re
from pathlib import Path

from bridge.errors import ConfigError

UNDECODABLE = "\N{REPLACEMENT CHARACTER}"

# The mark of UTF-32 LE begins with that of UTF-16 LE.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
# Two letters of a legacy code page can happen to be the UTF-8 of a control code or a line break.
_ACCIDENTS = re.compile("[\x80-\x9f\u2028\u2029\ufffe\uffff]")


def decode(content: bytes) -> str:
    """Bytes that are not UTF-8 do no harm in a comment, so they are only marked here."""
    text = content.decode(_encoding_of(content), errors="replace")
    return _ACCIDENTS.sub(UNDECODABLE, text) if UNDECODABLE in text else text


def _encoding_of(content: bytes) -> str:
    """Without a mark, UTF-16 shows in the zero byte beside each ASCII character."""
    for marks, encoding in _MARKS:
        if content.startswith(marks):
            return encoding
    even, odd = content[0::2].count(0), content[1::2].count(0)
    if max(even, odd) * 16 > len(content) and len(content) % 2 == 0:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8-sig"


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
