"""The new project before it is written, whichever way it trains."""

import re
from dataclasses import dataclass, field
from typing import Any

from bridge.errors import BridgeError

LEAVE_OUT = "Take it out of the old project, and migrate again."


@dataclass(frozen=True)
class Obstacle:
    """Something that keeps a project on its Catalyst runner."""

    what: str
    advice: str
    where: str = ""


class NotPlainError(BridgeError):
    """The project has a part that plain Lightning would run differently."""

    def __init__(self, what: str, where: str = "", advice: str = LEAVE_OUT) -> None:
        super().__init__(what)
        self.obstacles = [Obstacle(what, advice, where)]

    @classmethod
    def raise_for(cls, obstacles: list[Obstacle]) -> None:
        if obstacles:
            error = cls(obstacles[0].what)
            error.obstacles = list(dict.fromkeys(obstacles))
            raise error


@dataclass
class StageDraft:
    name: str
    yaml: dict[str, Any]
    command: str = "fit"


@dataclass
class Draft:
    stages: list[StageDraft]
    sources: dict[str, str] = field(default_factory=dict)
    """Generated Python files, apart from `main.py`."""
    obstacles: list[Obstacle] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    paths: set[str] = field(default_factory=set)
    """The import paths that the YAML and the generated code use."""
    detached: list[type] = field(default_factory=list)
    """The project's classes that no longer need their Catalyst base."""
    provided: dict[str, str] = field(default_factory=dict)
    """What takes the place of each Catalyst class that the project's own code names."""
    keeps_registration: bool = False
    nested_settings: list[str] = field(default_factory=list)
    """Patterns of those whose parts a flag cannot set."""

    @property
    def is_hosted(self) -> bool:
        return bool(self.obstacles)

    @property
    def yaml_files(self) -> list[str]:
        if len(self.stages) == 1:
            return ["config.yaml"]
        return [
            f"stages/{n}_{file_name(stage.name)}.yaml" for n, stage in enumerate(self.stages, 1)
        ]


def file_name(text: object) -> str:
    return re.sub(r"[^\w-]+", "_", str(text))[:80] or "_"
