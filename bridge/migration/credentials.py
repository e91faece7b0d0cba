"""Keeping keys and passwords from the command line out of the new project."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from bridge.config.overrides import parse_override
from bridge.migration.project import texts_in

# `pad_token` and `input_key` are settings like any other.
_CREDENTIAL_NAME = re.compile(
    r"(passw(or)?d|secret|credentials?|(api|access|secret|private|wandb|comet)_?key"
    r"|(^|api|access|auth|bearer|bot|github|hf|hub|neptune|secret|slack|telegram|wandb)_?token)$",
    re.IGNORECASE,
)
_URL_WITH_PASSWORD = re.compile(r"://[^/@\s]+:[^/@\s]+@")
_TEXT_OVERRIDE = re.compile(r"(--[^=]+=).*(:(?:str|list|tuple|dict|set))", re.DOTALL)


def credentials_in(overrides: Sequence[str], trainer_flags: Sequence[tuple[str, Any]]) -> set[str]:
    typed = (parse_override(it) for it in overrides if _TEXT_OVERRIDE.fullmatch(it))
    given = [*({it.path[-1]: it.value} for it in typed), *({key: it} for key, it in trainer_flags)]
    return {text for path, text in texts_in(given) if _is_credential(path[-1], text)}


def _is_credential(key: Any, text: str) -> bool:
    name = str(key).rpartition(".")[2].replace("-", "_")
    return bool(text and (_CREDENTIAL_NAME.search(name) or _URL_WITH_PASSWORD.search(text)))


def withhold(node: Any, credentials: Collection[str], keys: set[str], key: Any = None) -> Any:
    """With None in their place. `keys` collects where that is."""
    if isinstance(node, Mapping):
        return {name: withhold(it, credentials, keys, name) for name, it in node.items()}
    if isinstance(node, list | tuple):
        return [withhold(it, credentials, keys, key) for it in node]
    if isinstance(node, str) and node in credentials and _is_credential(key, node):
        keys.add(str(key))
        return None
    return node


def without_texts(command: Sequence[str], credentials: Collection[str]) -> list[str]:
    """The words for a report. Any text that an override sets may be a secret."""
    words = [_TEXT_OVERRIDE.sub(r"\1...\2", word) for word in command]
    for text in credentials:
        words = [word.replace(text, "...") for word in words]
    return words
