"""What `verify` leaves: a table with a verdict, and both traces as TensorBoard runs."""

from collections.abc import Iterator
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from bridge.base.files import reporting_write_errors
from bridge.verification.comparison import Check, Comparison, stage_label
from bridge.verification.pairing import ABSOLUTE, RELATIVE
from bridge.verification.scripts.comparison import AFTERWARDS
from bridge.verification.trace import StageTrace, Trace

_HEADINGS = "quantity", "compared", "largest gap", "result"
_OUR_EVENTS = ".verify"


def table(comparison: Comparison) -> str:
    rows = [(comparison.unit, *_HEADINGS), *map(_row, comparison.checks)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _row(check: Check) -> tuple[str, str, str, str, str]:
    gap = "" if check.largest is None else f"{check.largest:.2g}"
    result = "DIFFERENT" if check.first else "same" if check.count else "not compared"
    return check.stage, check.quantity, str(check.count), gap, result


def verdict(comparison: Comparison) -> str:
    check = comparison.first_failed
    if check is None or (first := check.first) is None:
        return f"The two train the same, to a relative {RELATIVE:g} plus an absolute {ABSOLUTE:g}."
    stage = check.stage if check.stage == AFTERWARDS else f"{comparison.unit} {check.stage}"
    place = ", ".join(filter(None, [stage, check.occasion, first.place]))
    return (
        f"First difference: {place}: {first.quantity}\n"
        f"  legacy:   {_show(first.legacy)}\n"
        f"  migrated: {_show(first.migrated)}"
    )


def _show(value: object) -> str:
    return "none" if value is None else f"{value:.9g}" if isinstance(value, float) else str(value)


def write_boards(folder: Path, legacy: Trace, migrated: Trace) -> None:
    """Two runs with the same tags. They replace those of an earlier `verify`, and nothing else."""
    for name, trace in (("legacy", legacy), ("migrated", migrated)):
        with reporting_write_errors(folder):
            for earlier in (folder / name).glob(f"events.out.tfevents.*{_OUR_EVENTS}"):
                earlier.unlink()
            with SummaryWriter(str(folder / name), filename_suffix=_OUR_EVENTS) as board:
                for number, stage in enumerate(trace.stages, 1):
                    section = stage_label(number, legacy).replace(" ", "_")
                    for tag, value, step in _points(stage):
                        board.add_scalar(f"{section}/{tag}", value, step)


def _points(stage: StageTrace) -> Iterator[tuple[str, float, int]]:
    steps = (step for epoch in stage.epochs for step in epoch.steps)
    for number, step in enumerate(steps, 1):
        rate = max((rate for rate, _ in step.rates), default=None)
        values = {"loss": step.loss, "lr": rate, "gradient_norm": step.gradient_norm}
        yield from ((tag, value, number) for tag, value in values.items() if value is not None)
    for number, epoch in enumerate(stage.epochs, 1):
        yield from ((name, value, number) for name, value in epoch.metrics.items() if "/" in name)
