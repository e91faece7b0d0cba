"""Keeps passwords and tokens from the environment and the command line out of files."""

import hashlib
import operator
import os
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from bridge.settings import run_settings

_SECRET_NAME = re.compile(
    r"authori[sz]ation|passw|secret|credential|cookie|webhook|(api|access|private).?key|token$",
    re.I,
)
_OF_A_VOCABULARY = re.compile(
    r"(pad|eos|bos|sos|unk|cls|sep|mask|special|start|end|first|last|next|max|per|to)\w?[-_]token$",
    re.I,
)
_MAY_BE_SECRET = re.compile(r"(key|pass|[-_]dsn)$", re.I)
_OF_A_BATCH = re.compile(
    r"(input|output|target|label|feature|logit|embedding|mask|image|metric|loss|loader|stage|model"
    r"|criterion|optimizer|scheduler|split|fold|sort|group)s?[-_]?key$",
    re.I,
)
# Not in `_SECRET_NAME`, since that one decides the form in which stored runs hold a setting.
_OF_A_TRACKER = re.compile(r"(wandb|comet).?key$", re.I)
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/@\s:]*:([^/@\s]+)@")
_SHORTEST = 6
_HIDDEN = "<hidden>"


def is_secret_name(name: object) -> bool:
    """Whether a key or an attribute of this name is likely to hold a password or a token."""
    last = name.rpartition("/")[2] if isinstance(name, str) else ""
    return bool(_SECRET_NAME.search(last)) and not _OF_A_VOCABULARY.search(last)


def is_secret_variable(name: str) -> bool:
    """The same for the environment and for flags, where a `key` is seldom that of a dict."""
    return is_secret_name(name) or bool(
        _MAY_BE_SECRET.search(name) and not _OF_A_BATCH.search(name)
    )


def is_credential(name: str, text: str) -> bool:
    """Whether a setting's text must be left out of a project that is written for others to read."""
    is_named = is_secret_name(name) or _OF_A_TRACKER.search(name)
    return bool(text and (is_named or _PASSWORD_IN_URL.search(text)))


def is_number(text: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text, re.IGNORECASE) is not None


def digest(text: str, salt: str = "") -> str:
    return hashlib.sha256(f"{salt}{text}".encode("utf-8", "backslashreplace")).hexdigest()[:24]


def options_in(words: Iterable[str]) -> list[tuple[str, str]]:
    """Each value on a command line, with the name of the flag before it, if any."""
    found, flag = [], ""
    for word in words:
        name, has_value, value = word.partition("=")
        if word.startswith("-") and not is_number(word):
            flag = "" if has_value else name.lstrip("-")
            found += [(name.lstrip("-"), value)] if has_value else []
        else:
            found.append((name, value) if has_value and name.isidentifier() else (flag, word))
            flag = ""
    return found


class Secrets:
    """Splits a text into what may be stored and references that another process can fill in.

    `public` are texts that the project itself spells out.
    """

    def __init__(
        self,
        variables: Mapping[str, str],
        words: Iterable[str] = (),
        public: Collection[str] = (),
        salt: str = "",
    ) -> None:
        self._variables, self._salt = variables, salt
        sources = [(name, text, "") for name, text in options_in(words)]
        sources += ((name, text, name) for name, text in variables.items())
        self._variable_of = {
            text: variable
            for name, text, variable in sources
            if len(text) >= _SHORTEST and not os.path.exists(text)
            if is_secret_variable(name) or not (text in public or is_number(text))
        }
        longest_first = "|".join(map(re.escape, sorted(self._variable_of, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![^\W_])({longest_first or '(?!)'})(?![^\W_])")

    def split(self, text: str) -> list[str | tuple[str, str]] | None:
        """None if the text holds no secret. A reference is a variable's name and a digest."""
        parts = self._pattern.split(text) if len(text) >= _SHORTEST else []
        if len(parts) < 2:
            return None
        return [self._reference(part) if index % 2 else part for index, part in enumerate(parts)]

    def _reference(self, text: str) -> tuple[str, str]:
        return self._variable_of[text], digest(text, self._salt)

    def join(self, parts: Iterable[str | tuple[str, str]]) -> str:
        """Raises a LookupError if a secret is gone. A token may have been renewed."""
        known = {digest(text, self._salt): text for text in self._variable_of}

        def resolve(variable: str, hashed: str) -> str:
            is_renewed = hashed not in known and is_secret_variable(variable)
            return self._variables[variable] if is_renewed else known[hashed]

        return "".join(part if isinstance(part, str) else resolve(*part) for part in parts)

    def mask(self, text: str) -> str:
        return self._pattern.sub(_HIDDEN, text) if len(text) >= _SHORTEST else text


def credentials_in(words: Iterable[str]) -> Secrets:
    """Those of a command line and of the environment, for `without_credentials` to hide."""
    options = [(name, text.removesuffix(":str")) for name, text in options_in(words)]
    named = [*os.environ.items(), *options]
    found = [text for name, text in named if is_secret_variable(name)]
    found += (password for _, text in named for password in _PASSWORD_IN_URL.findall(text))
    return Secrets({f"{number}_TOKEN": text for number, text in enumerate(found)})


def without_credentials(config: Any) -> Any:
    """For the record of a run. A config that holds none is returned itself."""
    if isinstance(config, str) and (credentials := run_settings.credentials) is not None:
        return credentials.mask(config) if credentials.split(config) else config
    if isinstance(config, Mapping):
        values = list(config.values())
        hidden = without_credentials(values)
        return config if hidden is values else dict(zip(config, hidden, strict=True))
    if isinstance(config, list | tuple):
        items = list(map(without_credentials, config))
        return items if any(map(operator.is_not, items, config)) else config
    return config
