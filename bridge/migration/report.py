"""MIGRATION.md: how to run the new project, and what is left to do in it."""

import posixpath
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bridge.migration.checkpoints import Converted
from bridge.migration.code import CopiedCode
from bridge.migration.credentials import without_texts
from bridge.migration.draft import Draft, Obstacle
from bridge.migration.links import Placement
from bridge.migration.observing.definitions import place_of
from bridge.migration.observing.recipe import Own
from bridge.migration.project import LegacyProject

NOTES = "MIGRATION.md"

FILES = {
    "module.py": "The LightningModule",
    "data.py": "The LightningDataModule",
    "adapter.py": "What your own code uses of Catalyst, and no more",
    "old_settings.yaml": "The old config, for your code that reads it",
    "events.py": "Turns Lightning's hooks into the start and end of a stage, an epoch and a loader",
    "progress.py": "Counts batches, and holds the metrics of the batch, the loader and the epoch",
    "loaders.py": "Runs named loaders one after another",
    "batches.py": "Names and mixes the values of a batch",
    "metrics.py": "Keeps each loader's metrics",
    "formulas.py": "Scores such as Dice, by Catalyst's formulas",
    "class_metrics.py": "Scores of each class over a whole loader, by Catalyst's formulas",
    "reports.py": "The confusion matrix's image, and saved outputs",
    "means.py": "The mean of a loader's batches, with Catalyst's rounding",
    "exporting.py": "Traces, exports and quantizes the model",
    "tracking.py": "Reports to Weights & Biases and to Optuna",
    "phases.py": "A GAN's turns",
    "collecting.py": "The bases of your own metrics and losses",
    "optimization.py": "Parameter groups, weight decay and clipping",
    "checkpoints.py": "Keeps an earlier run's checkpoints, and starts a stage from the one before",
    "building.py": "Builds the `class_path` entries that LightningCLI leaves alone",
    "guards.py": "Stops a run that the Lightning code was not written for",
    "results.py": "Leaves the model, the scores and the `.pth` files as the script expects them",
    "numbered.py": "Keeps the best epochs as numbered `.pth` files",
    "resuming.py": "Goes on from a `.pth` file",
    "predicting.py": "`predict_loader`",
    "devices.py": "The Trainer's arguments for a device and a precision",
    "quirks.py": "Only repeats Catalyst's habits, such as its seeds. Safe to delete.",
    "albumentations_seed.py": "Makes albumentations 2 follow the seed. Without it no run repeats.",
    "scheduler_verbose.py": "Lets schedulers take and read `verbose`, which torch has removed",
    "library_aliases.py": "Restores `np.int`, `collections.Mapping` and their like",
}
_VENDORED = "What the project uses of Catalyst's losses, layers, optimizers and helpers"
_OWN_CODE = """\
These run as you wrote them. The module calls them by name, in Catalyst's order. To do without
one, write its lines into the module in place of those calls, and run `verify` again. What changes
a batch or a loss belongs in `step`: a Lightning callback comes too early or too late for it. A
score that is logged as `<loader>/<name>` can be monitored, from the module or from a Lightning
callback."""
_CHANGING = """\
This project trains as it is. To free it, make these changes in a copy of the old project, and
migrate the copy; more parts may then be named. Some changes alter the training. `verify` of the
unchanged project against the result shows that. Write what is missing into the new project, as
lines of the module or as a Lightning callback, until it passes."""
_MOST_LISTED = 20


@dataclass
class Outcome:
    project: LegacyProject
    draft: Draft
    code: CopiedCode
    command: list[str]
    """The configs and flags that were migrated."""
    out: str
    checkpoint: tuple[str, Converted] | None = None
    credentials: set[str] = field(default_factory=set)
    withheld_keys: set[str] = field(default_factory=set)
    own_code: list[Own] = field(default_factory=list)
    """What runs through the adapter."""
    ways: list[tuple[str, str, str]] = field(default_factory=list)
    generated: list[str] = field(default_factory=list)

    @property
    def run_command(self) -> str:
        return "python main.py" + " fit --config config.yaml" * (len(self.draft.stages) == 1)

    @property
    def command_to_keep(self) -> list[str]:
        return without_texts(self.command, self.credentials)

    def verify_command(self, words: list[str]) -> str:
        return f"python -m bridge verify {shlex.join([*words, '--against', self.out])}"

    @property
    def summary(self) -> str:
        if self.draft.is_hosted:
            parts = "; ".join(obstacle.what for obstacle in self.draft.obstacles)
            kind = f". It keeps its Catalyst runner, through bridge.compat, for: {parts}"
        else:
            kind = ": a plain Lightning project, free of bridge"
        return (
            f"Wrote {self.out}{kind}.\n"
            f"Read {Path(self.out, NOTES)}. To train, there: {self.run_command}\n"
            f"To compare the two, here: {self.verify_command(self.command_to_keep)}"
        )


def migration_notes(outcome: Outcome) -> str:
    sections = [_opening(outcome), obstacles_section(outcome.draft.obstacles)]
    sections.append(ways_section(outcome.ways))
    sections.append(own_code_section(outcome.own_code))
    sections += [write(outcome) for write in (_running, _files, _changes, _checkpoint)]
    return "\n\n".join(filter(None, sections)) + "\n"


def _opening(outcome: Outcome) -> str:
    if outcome.draft.is_hosted:
        state = "It still trains through its Catalyst runner, which `bridge.compat` hosts."
    else:
        state = "It is plain Lightning, and needs neither Catalyst nor bridge."
    origin = f"This project was migrated from Catalyst {outcome.project.release.name}."
    return f"# Migration\n\n{origin}\n{state}"


def obstacles_section(obstacles: list[Obstacle]) -> str:
    if not obstacles:
        return ""
    rows = [(obstacle.what, obstacle.where, obstacle.advice) for obstacle in obstacles]
    listed = table(("Part", "In", "How to be free of it"), rows)
    return f"## What keeps the runner\n\n{listed}\n\n{_CHANGING}"


def _as_code(command: str) -> str:
    return "\n".join(f"    {line}" for line in command.splitlines())


def ways_section(ways: list[tuple[str, str, str]]) -> str:
    listed = table(("Class", "In the old project", "What it is now"), ways)
    return f"## Your own classes\n\n{listed}" if ways else ""


def own_code_section(own_code: list[Own]) -> str:
    used: dict[tuple[str, str], set[str]] = {}
    for own in own_code:
        written = (path for path, place in own.usage.paths.items() if place)
        paths = {path.partition(".")[0] for path in written} - own.methods.keys()
        used.setdefault((f"`{own.name}`", place_of(type(own.instance))), set()).update(paths)
    rows = [(*key, ", ".join(f"`{path}`" for path in sorted(paths))) for key, paths in used.items()]
    listed = table(("Class", "In the old project", "What it uses of the runner"), rows)
    return f"## Your own callbacks and runner\n\n{listed}\n\n{_OWN_CODE}" if rows else ""


def _running(outcome: Outcome) -> str:
    words = outcome.command_to_keep
    shortened = "\n\nWrite `...` out as you gave it to `migrate`." * (words != outcome.command)
    keys = ", ".join(f"`{key}`" for key in sorted(outcome.withheld_keys))
    withheld = f"\n\nThe YAML has `null` for the credentials of the command line: {keys}."
    return (
        f"## Run it\n\n    pip install -r requirements.txt\n    {outcome.run_command}\n\n"
        "To compare it with the old project, run this in the old one's folder:\n\n"
        + _as_code(outcome.verify_command(words))
        + shortened
        + withheld * bool(keys)
    )


def _files(outcome: Outcome) -> str:
    draft = outcome.draft
    stages = zip(draft.yaml_files, draft.stages, strict=True)
    rows = [
        (f"`{file}`", f"The hyperparameters of the stage `{stage.name}`") for file, stage in stages
    ]
    return files_section(outcome.generated, rows)


def files_section(generated: Sequence[str], first_rows: Sequence[tuple[str, str]] = ()) -> str:
    purposes = dict(first_rows)
    for folder, name in map(posixpath.split, generated):
        if posixpath.basename(folder) == "vendored":
            purposes[f"`{folder}/`"] = _VENDORED
        elif name in FILES:
            purposes[f"`{posixpath.join(folder, name)}`"] = FILES[name]
    listed = table(("File", "What it holds"), list(purposes.items()))
    return f"## Files\n\n{listed}" if purposes else ""


def _changes(outcome: Outcome) -> str:
    if outcome.draft.is_hosted:
        return ""
    notes = [
        "Checkpoints are Lightning's, under `<logdir>/<stage>/checkpoints/`. The network's keys "
        "start with `model.`.",
        "Metrics are logged as `<loader>/<metric>`, without Catalyst's deviations and timers.",
        "Change what is nested in a dict in the YAML: `main.py` refuses it as a flag.",
        "With `--ckpt_path` of a checkpoint that this project saved, LightningCLI takes the "
        "settings under `model` from the checkpoint, not from the YAML.",
        *outcome.draft.notes,
    ]
    return "## What changed\n\n" + "\n".join(f"- {note}" for note in notes)


def _checkpoint(outcome: Outcome) -> str:
    if outcome.checkpoint is None:
        return ""
    file, converted = outcome.checkpoint
    config = outcome.draft.yaml_files[converted.stage]
    state = "holds weights alone, so a fit starts at the first epoch"
    if converted.epochs_done is not None:
        state = f"goes on after epoch {converted.epochs_done}, and forgets the best score so far"
    command = shlex.join(["python", "main.py", "fit", "--config", config, "--ckpt_path", file])
    return f"## The converted checkpoint\n\n`{file}` {state}.\n\n    {command}"


def data_notes(placement: Placement) -> str:
    """The last section, if there is anything to say."""
    advice = "Missing, since the old project did not run. Link it if it is only read; else copy it."
    folders = Counter(posixpath.dirname(place) for place in placement.links)
    places = (
        posixpath.join(folder, "*" if folders[folder] > _MOST_LISTED else name)
        for folder, name in map(posixpath.split, placement.links)
    )
    rows = [(f"`{place}`", "A link to the old project's data") for place in dict.fromkeys(places)]
    rows += [(f"`{place}`", advice) for place in placement.undecided]
    return f"\n## Data\n\n{table(('Path', 'What it is'), rows)}\n" if rows else ""


def table(head: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    def line(cells: tuple[str, ...]) -> str:
        plain = (" ".join(cell.split()).replace("|", "\\|") for cell in cells)
        return f"| {' | '.join(plain)} |"

    return "\n".join(map(line, [head, ("---",) * len(head), *rows]))
