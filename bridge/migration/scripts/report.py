"""MIGRATION.md of a script or a notebook, and what the command prints."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

from bridge.base.secrets import is_credential, options_in
from bridge.migration.draft import Obstacle
from bridge.migration.report import NOTES, files_section, obstacles_section, table
from bridge.migration.scripts.credentials import in_environment

_CHANGES = """\
## What changed

- Each `train`, `infer`, `evaluate_loader` and `run` is a module, a `Trainer` and its `fit` or \
`validate`. Devices and precision are that Trainer's arguments, such as `devices=2` and \
`precision="bf16-mixed"`.
- Lightning's `.ckpt` files are where Catalyst's checkpoints were. Beside them, the best and the \
last weights are still written as `.pth` files, under their old names. An earlier run's best \
ones are kept, with a number after their name.
- Metrics are logged as `<loader>/<metric>`, without Catalyst's deviations, rates and timers. \
TensorBoard logs have Lightning's layout.
- `predict_loader` runs in full precision."""
_CHECKS = """\
The Lightning code was written for runs in which these hold. The script checks them, and stops \
if one does not. To train with other values, migrate the old script again with those arguments."""


@dataclass(frozen=True)
class Order:
    """What the command line asks for."""

    script: Path
    out: Path
    options: list[str]
    """Those of `bridge run`."""
    arguments: list[str]

    @property
    def credentials(self) -> set[str]:
        given = {text for name, text in options_in(self.arguments) if is_credential(name, text)}
        return given | in_environment()

    def masked(self, text: str) -> str:
        for secret in sorted(self.credentials, key=len, reverse=True):
            text = text.replace(secret, "...")
        return text


@dataclass
class Outcome:
    order: Order
    release: str
    entry: str
    """The script's path in the new project."""
    obstacles: list[Obstacle] = field(default_factory=list)
    generated: list[str] = field(default_factory=list)
    conditions: list[tuple[str, str]] = field(default_factory=list)
    own_code: str = ""
    """The section on it."""

    @property
    def _arguments(self) -> str:
        """No value is repeated, since any may be a secret."""
        return " ARG..." * bool(self.order.arguments)

    @property
    def run_command(self) -> str:
        is_notebook = self.entry.lower().endswith(".ipynb")
        words = ["jupyter", "notebook"] if is_notebook else ["python"]
        return shlex.join([*words, self.entry]) + self._arguments

    def verify_command(self, folder: str) -> str:
        words = [self.entry, *self.order.options, "--against", folder]
        dashes = " --" * bool(self.order.arguments)
        return f"python -m bridge verify {shlex.join(words)}{dashes}{self._arguments}"

    @property
    def summary(self) -> str:
        out, kind = self.order.out, ": a plain Lightning project, free of bridge"
        if self.obstacles:
            parts = "; ".join(dict.fromkeys(one.what for one in self.obstacles))
            kind = f". It keeps its Catalyst runner, through bridge.compat, for: {parts}"
        return self.order.masked(
            f"Wrote {out}{kind}.\n"
            f"Read {out / NOTES}. To train, there: {self.run_command}\n"
            f"To compare the two, here: {self.verify_command(str(out))}"
        )

    @property
    def notes(self) -> str:
        state = "It is plain Lightning, and needs neither Catalyst nor bridge."
        if self.obstacles:
            state = "It still trains through its Catalyst runner, which `bridge.compat` serves."
        checks = [(place, f"`{one}`") for place, one in dict.fromkeys(self.conditions)]
        sections = [
            f"# Migration\n\nThis project was migrated from Catalyst {self.release}.\n{state}",
            obstacles_section(self.obstacles),
            f"## Run it\n\n    pip install -r requirements.txt\n    {self.run_command}\n\n"
            "To compare it with the old project, run this in the old one's folder, with this "
            f"folder as `DIR`:\n\n    {self.verify_command('DIR')}",
            checks and f"## Checks\n\n{_CHECKS}\n\n{table(('Old call', 'Condition'), checks)}",
            self.own_code,
            files_section(self.generated),
            not self.obstacles and _CHANGES,
        ]
        return self.order.masked("\n\n".join(map(str, filter(None, sections))) + "\n")
