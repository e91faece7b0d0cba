"""What a check finds, as text and as JSON. The codes and the JSON layout are public."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

FORMAT_VERSION = 1

Severity = Literal["error", "warning", "note"]
Code = Literal[
    "release",
    "unknown-name",
    "unknown-argument",
    "missing-argument",
    "wrong-type",
    "left-out",
    "override",
    "kept-quirk",
    "changed-result",
    "dependency",
    "device",
    "unread-key",
    "not-a-config",
    "nothing-to-check",
    "template",
    "unreadable",
]
_SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True)
class Place:
    """In a notebook, `line` counts within `cell`. Both count from 1."""

    file: str
    line: int = 1
    cell: int | None = None

    @classmethod
    def parse(cls, where: object) -> "Place":
        file, _, line = str(where).rpartition(":")
        return cls(file, int(line)) if file and line.isdigit() else cls(str(where))

    def __str__(self) -> str:
        cell = f":cell {self.cell}" if self.cell else ""
        return f"{self.file}{cell}:{self.line}"


@dataclass(frozen=True)
class Finding:
    place: Place
    severity: Severity
    code: Code
    cause: str
    fix: str

    def softened(self) -> "Finding":
        """For a fault that a run may never reach."""
        return replace(self, severity="warning") if self.severity == "error" else self

    def __str__(self) -> str:
        return f"{self.place}: {self.severity}[{self.code}] {self.cause}\n  fix: {self.fix}"


@dataclass
class Report:
    files: int = 0
    releases: dict[str, str] = field(default_factory=dict)
    """Each release that some file was checked against, and why."""
    findings: list[Finding] = field(default_factory=list)

    def count(self, severity: Severity) -> int:
        return sum(finding.severity == severity for finding in self.findings)

    def as_text(self) -> str:
        releases = [f"Catalyst {name}: {reason}" for name, reason in self.releases.items()]
        counts = ", ".join(_counted(self.count(level), level) for level in _SEVERITIES)
        total = f"{counts} in {_counted(self.files, 'file')}"
        return "\n".join([*releases, *map(str, self.findings), total])

    def as_json(self) -> str:
        findings = [asdict(finding) for finding in self.findings]
        document = {
            "format_version": FORMAT_VERSION,
            "releases": [{"release": name, "reason": why} for name, why in self.releases.items()],
            "findings": [{**finding.pop("place"), **finding} for finding in findings],
            "counts": {
                "files": self.files,
                **{f"{level}s": self.count(level) for level in _SEVERITIES},
            },
        }
        return json.dumps(document, indent=2)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
