"""The statements by which a script's training goes on from a file, as its release did."""

from dataclasses import dataclass
from typing import Literal

from bridge.descriptions import Description
from bridge.migration.generating.writer import Writer, indented

RestartKind = Literal["epoch", "stage_epoch", "if_full", "runner", "if_runner", "weights"]
_EPOCH_STEP = 'saved["epoch_step"]'
_RUNNER = [
    f'count_on(self, {_EPOCH_STEP}, {_EPOCH_STEP}, saved["batch_step"], saved["sample_step"])',
    "keep_earlier_best(self.trainer)",
]
_LINES: dict[RestartKind, list[str]] = {
    "epoch": [
        "saved = resume(self, path)",
        'if "epoch" in saved:  # `max_epochs` starts afresh',
        '    count_on(self, 0, saved["epoch"])',
    ],
    "stage_epoch": [
        "saved = resume(self, path)",
        'if "epoch" in saved:  # the saved one is repeated',
        '    count_on(self, saved["epoch"] - 1, saved.get("global_epoch", saved["epoch"]) - 1)',
    ],
    "if_full": [
        'saved = resume(self, path, weights_alone="full" not in str(path))',
        'if "full" in str(path):  # `max_epochs` starts afresh',
        '    steps = (saved.get(f"global_{name}_step", 0) for name in ("batch", "sample"))',
        '    count_on(self, 0, saved.get("global_epoch") or saved["global_epoch_step"], *steps)',
    ],
    "runner": ["saved = resume(self, path)", *_RUNNER],
    "if_runner": ["saved = resume(self, path)", 'if "epoch_step" in saved:', *indented(_RUNNER)],
    "weights": ["resume(self, path, weights_alone=True)"],
}


@dataclass(frozen=True, kw_only=True)
class Restart(Description):
    """`kind` says which of the file's states and counts are taken up."""

    path: str
    kind: RestartKind


def add_restart(writer: Writer, own: Restart) -> None:
    path = writer.setting("resume_from", "str | None", own.path)
    writer.add("stage_start", f"if (path := {path}) is not None:", *indented(_LINES[own.kind]))
