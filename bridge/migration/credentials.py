"""Keeping keys and passwords from the command line out of the new project."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from bridge.base.secrets import is_credential
from bridge.config.overrides import parse_override
from bridge.migration.project import texts_in

_TEXT_OVERRIDE = re.compile(r"(--[^=]+=).*(:(?:str|list|tuple|dict|set))", re.DOTALL)


def credentials_in(overrides: Sequence[str], trainer_flags: Sequence[tuple[str, Any]]) -> set[str]:
    typed = (parse_override(word) for word in overrides if _TEXT_OVERRIDE.fullmatch(word))
    given = [{override.path[-1]: override.value} for override in typed]
    given += ({flag: value} for flag, value in trainer_flags)
    return {text for path, text in texts_in(given) if is_credential(str(path[-1]), text)}


def withhold(node: Any, credentials: Collection[str], keys: set[str], key: Any = None) -> Any:
    """A copy with None for each credential. Their keys are added to `keys`."""
    if isinstance(node, Mapping):
        return {name: withhold(item, credentials, keys, name) for name, item in node.items()}
    if isinstance(node, list | tuple):
        return [withhold(item, credentials, keys, key) for item in node]
    if isinstance(node, str) and node in credentials and is_credential(str(key), node):
        keys.add(str(key))
        return None
    return node


def without_texts(command: Sequence[str], credentials: Collection[str]) -> list[str]:
    """The words for a report. Any text that an override sets may be a secret."""
    words = [_TEXT_OVERRIDE.sub(r"\1...\2", word) for word in command]
    for text in credentials:
        words = [word.replace(text, "...") for word in words]
    return words
