"""`run.json`: what all trainings in a folder share. It is read before torch is imported."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bridge.errors import StorageError
from bridge.runtime.continuing import settings, sources

FOLDER = "continue"
FORMAT_VERSION = 2
NAME = "run.json"
AFRESH = "run without --continue to start afresh, or with `resume` to start from a checkpoint"


def refuse_later_format(version: Any, path: Path) -> None:
    if version is None:
        raise StorageError("is not the state of a run", where=path, fix=AFRESH)
    if version not in range(1, FORMAT_VERSION + 1):
        problem = f"has format version {version}, and this bridge reads up to {FORMAT_VERSION}"
        raise StorageError(problem, where=path, fix="upgrade bridge")


@dataclass
class Manifest:
    salt: str = field(default_factory=lambda: os.urandom(8).hex())
    settings: dict[str, str] = field(default_factory=dict)
    code: dict[str, Any] = field(default_factory=dict)
    config_files: dict[str, str] = field(default_factory=dict)
    """The digests of the config files that a script names, at its first training."""
    random_states: dict[str, Any] = field(default_factory=dict)
    """The generators' states when each command began, by the digest of its arguments."""
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, folder: Path) -> "Manifest | None":
        path = folder / NAME
        if not os.path.isfile(path):
            return None
        try:
            content = json.loads(path.read_bytes())
            refuse_later_format(content["format_version"], path)
            return cls(**content)
        except (ValueError, TypeError, KeyError) as error:
            raise StorageError("is damaged", where=path, fix=AFRESH) from error

    def to_store(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    def changes(self, now: Mapping[str, str]) -> list[str]:
        stored = settings.to_store(now, self.salt)
        return settings.changes_between(self.settings, stored) + sources.changes_since(self.code)
