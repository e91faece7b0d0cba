"""A command's flags and config as text that can be stored, and what has changed in them."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bridge.base.secrets import digest, is_number, is_secret_name, options_in
from bridge.runtime.continuing.sources import names_epoch_count

_DIGEST = "#"
_IRRELEVANT = re.compile(
    r"(--)?trainer[./](max_time|max_steps|logger|enable_progress_bar|enable_model_summary"
    r"|log_every_n_steps|profiler)\b.*"
)
_CHANGES_SHOWN = 20


def as_settings(value: Any, path: str = "") -> dict[str, str]:
    """Nested values as text by `path/to/key`. An object counts by its class."""
    if isinstance(value, Mapping):
        items = list(value.items())
    elif isinstance(value, list | tuple) and any(isinstance(item, Mapping) for item in value):
        items = list(enumerate(value))
    else:
        return {path: _as_text(value)}
    nested = (as_settings(item, f"{path}/{key}" if path else str(key)) for key, item in items)
    return {name: text for flat in nested for name, text in flat.items()}


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_as_text, value))}]"
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    return repr(value) if isinstance(value, str | int | float | None) else type(value).__name__


def to_store(settings: Mapping[str, str], salt: str) -> dict[str, str]:
    """Keep the settings that shape the result. A flag's text and a secret become digests."""

    def is_public(name: str, text: str) -> bool:
        is_plain = text in ("True", "False", "None") or is_number(text.strip("'").split(":")[0])
        is_typed = name.startswith("--") and name != "--catalyst"
        return not is_secret_name(name) and (is_plain or not is_typed)

    return {
        name: text if is_public(name, text) else _DIGEST + digest(text, salt)
        for name, text in settings.items()
        if not (names_epoch_count(name) and "callbacks" not in name)
        if not _IRRELEVANT.fullmatch(name)
    }


def changes_between(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    def describe(name: str) -> str:
        was, text = (settings.get(name, "not set") for settings in (then, now))
        return name if _DIGEST in (was[:1], text[:1]) else f"{name}: {was} -> {text}"

    return [describe(name) for name in {**then, **now} if then.get(name) != now.get(name)]


def listed(changes: Sequence[str]) -> str:
    shown = [*changes[:_CHANGES_SHOWN], *(["..."] if len(changes) > _CHANGES_SHOWN else [])]
    return "".join(f"\n  {change}" for change in shown)


def digest_of_arguments(words: Sequence[str], logdir: str, salt: str) -> str:
    """Digest them without the number of epochs, tokens and the logdir, which may all change."""
    free = {
        name for name, _ in options_in(words) if names_epoch_count(name) or is_secret_name(name)
    }
    kept, skips = [], False
    for word in words:
        flag, has_value, value = word.partition("=")
        if flag.lstrip("-") in free:
            skips = not has_value
        elif skips and not word.startswith("--"):
            skips = False
        else:
            is_logdir = os.path.abspath(value or word) == os.path.abspath(logdir)
            kept.append((flag if value else "") if is_logdir else word)
    return digest(repr(kept), salt)


def with_other_epochs(words: Sequence[str], now: int, then: int) -> Iterator[list[str]]:
    """The arguments, and each variant with `then` in place of a word that equals `now`."""
    yield list(words)
    for index, word in enumerate(words):
        if word.rpartition("=")[2] == str(now):
            yield [*words[:index], word.removesuffix(str(now)) + str(then), *words[index + 1 :]]
