"""Parses JSON, and finds the line numbers that Python's parser does not keep."""

import json
import re
from collections import OrderedDict
from typing import Any

from bridge.config import limits
from bridge.config.lines import Lines, warn_of_repeated_key
from bridge.config.templates import RENDER_IT, template_in
from bridge.config.text import UNDECODABLE, fence_in, not_utf8
from bridge.errors import ConfigError

_TOKEN = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[\[\]{}\n]|[^\s\[\]{},"]+')


def parse_json(text: str, name: str) -> tuple[Any, Lines]:
    try:
        data = json.loads(text, object_pairs_hook=OrderedDict) if text.strip() else None
    except json.JSONDecodeError as error:
        if "\0" in text:  # UTF-16 that has no byte-order mark and was not recognised
            raise not_utf8(f"{name}:{error.lineno}") from None
        line = text.split("\n")[error.lineno - 1]
        if template := template_in(line):
            problem, fix = f"`{template}` is a template that was not rendered", RENDER_IT
        else:
            problem = f"not valid JSON: {error.msg}"
            fix = "JSON has double quotes, a comma between entries but none after, and no comments"
        raise ConfigError(
            problem, where=f"{name}:{error.lineno}", fix=fence_in(line) or fix
        ) from None
    except (RecursionError, ValueError):  # Python's own limits lie beyond ours
        _find_lines(text, name)
        raise limits.too_deep(f"{name}:1") from None
    return data, _find_lines(text, name)


def _find_lines(text: str, name: str) -> Lines:
    """Find the line of each value in valid JSON, and enforce the limits."""
    document: Lines = {}
    levels, line, key = [document], 1, None
    for match in _TOKEN.finditer(text):
        token, level = match[0], levels[-1]
        if UNDECODABLE in token:
            raise not_utf8(f"{name}:{line}")
        if match[2]:
            key = json.loads(match[1])
            if key in level:
                warn_of_repeated_key(f"{name}:{line}", key)
            level[key] = line, {}
        elif token in "]}":
            levels.pop()
        elif token != "\n":
            _, inner = level.setdefault(str(len(level)) if key is None else key, (line, {}))
            levels += [inner] if token in "[{" else []
            key = None
            if len(levels) > limits.DEPTH + 1:
                raise limits.too_deep(f"{name}:{line}")
            if not match[1] and len(token) > limits.NUMBER_DIGITS:
                raise limits.too_long_a_number(f"{name}:{line}")
        line += token.count("\n")
    return document["0"][1] if document else {}
