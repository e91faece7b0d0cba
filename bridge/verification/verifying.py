"""The runs that a verdict takes: a short one, longer ones where it leaves doubt, and rehearsals."""

import copy
import math
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bridge.verification.comparison import AS_PLANNED, END, Comparison, compare, few
from bridge.verification.libraries import import_ahead
from bridge.verification.projects import RunnableProject
from bridge.verification.rehearsal.comparison import add_rehearsal
from bridge.verification.rehearsal.scenarios import Scenario, count_epochs, plan_rehearsals
from bridge.verification.running import run_both
from bridge.verification.scratch.processes import FailedRunError
from bridge.verification.scripts.comparison import compare_afterwards
from bridge.verification.scripts.projects import unreached_trainings
from bridge.verification.trace import REMAINDER, Extent, Trace

_EPOCHS, _BATCHES = 3, 4


class Outcome(NamedTuple):
    """With the traces of the real run."""

    result: Comparison
    legacy: Trace
    migrated: Trace


def verify(legacy: RunnableProject, migrated: RunnableProject, full: bool) -> Outcome:
    entries = [project.script or project.folder / "main.py" for project in (legacy, migrated)]
    import_ahead([*entries, *migrated.folder.glob("*.py"), *migrated.folder.glob("src/*.py")])
    return _Verification(legacy, migrated, full).run()


def brief_difference(legacy: RunnableProject, migrated: RunnableProject) -> tuple[str, str] | None:
    """What a short run of two scripts shows to be wrong with the port, and where, if anything."""
    extent: Extent | None = Extent(_EPOCHS, _BATCHES, _BATCHES)
    import_ahead([migrated.script] if migrated.script else [])
    while True:
        old, new = run_both(legacy, migrated, extent, doubts_legacy=True)
        if (old.failure and not old.stages) and legacy.earlier_runs:
            legacy, migrated = (replace(one, earlier_runs=[]) for one in (legacy, migrated))
            continue
        if old.failure and old.was_cut:
            _say(f"Running both in full, since after a short run {_summary(old, new)}.")
            extent = None
            continue
        compare_afterwards(result := compare(old, new, "training"), old, new)
        if old.failure and (not old.stages or len(old.whole_stages) < len(old.stages)):
            raise old.failure  # a training that does not run cannot be called the same
        if new.failure and _error_of(new) != _error_of(old):
            what = f"a Lightning version that fails with `{_cause(new)}`"
            return what, _old_line(new, legacy, migrated)
        if not (check := result.first_failed):
            if old.failure:
                _say(f"Not compared to the end, since {_summary(old, new)}.")
            return None
        if not (extent and _may_be_from_cut_loaders(Outcome(result, old, new), extent)):
            return f"a Lightning version that differs in {check.quantity} ({check.stage})", ""
        extent = replace(extent, batches=None, validation_batches=None)


def _cause(trace: Trace) -> str:
    """The last line of its error, before any advice."""
    lines = trace.failure.problem.strip().splitlines() if trace.failure else []
    causes = (line.strip() for line in reversed(lines))
    return next((cause for cause in causes if not cause.startswith("fix: ")), "")


def _error_of(trace: Trace) -> str:
    """The kind alone, since a message may name the project's folder."""
    return _cause(trace).partition(":")[0]


def _old_line(new: Trace, legacy: RunnableProject, migrated: RunnableProject) -> str:
    """The last line of the port's traceback that the legacy project has too."""
    text = new.failure.problem if new.failure else ""
    for file, code in reversed(re.findall(r'File "([^"]+)", line \d+, in .*\n(?=\s*(.+))', text)):
        name = os.path.relpath(file, migrated.folder)
        if Path(file).is_relative_to(migrated.folder) and (legacy.folder / name).is_file():
            lines = (legacy.folder / name).read_text("utf-8", "replace").splitlines()
            if code in (stripped := [line.strip() for line in lines]):
                return f"{name}:{stripped.index(code) + 1}"
    return ""


class _Verification:
    def __init__(self, legacy: RunnableProject, migrated: RunnableProject, full: bool) -> None:
        self._legacy, self._migrated = legacy, migrated
        self._unit = "training" if legacy.is_script else "stage"
        # Lightning steps at an epoch's end, even in the middle of accumulating.
        period = math.lcm(legacy.accumulation(), migrated.accumulation())
        batches = math.ceil(_BATCHES / period) * period
        validated = None if legacy.counts_steps else batches  # a pipeline validates in one call
        self._extent = None if full else Extent(_EPOCHS, batches, validated)
        self._rehearsed = Extent(0, 2 * period, validated)
        self._notes = [*legacy.notes, *migrated.notes]
        self._notices: set[str] = set()

    def run(self) -> Outcome:
        outcome = self._run_for_real()
        if not any(check.count for check in outcome.result.checks):
            raise FailedRunError("nothing was compared: neither project ran a model on a batch")
        if not outcome.result.first_failed:
            outcome = self._rehearse(outcome)
        self._note_what_was_not_seen(outcome.legacy)
        outcome.result.notes += self._notes
        return outcome

    # The real run

    def _run_for_real(self) -> Outcome:
        has_failed = False
        while True:
            _say(f"Running both projects: {_part(self._extent)} of each {self._unit}.")
            old, new = run_both(self._legacy, self._migrated, self._extent, None, has_failed)
            has_failed = bool(old.failure)
            for notice in (notice for notice in old.notices if notice not in self._notices):
                print(notice, file=sys.stderr)
            self._notices.update(old.notices)
            result = compare(old, new, self._unit)
            compare_afterwards(result, old, new)
            if not self._plans_another_run(outcome := Outcome(result, old, new)):
                break
        if (failure := old.failure or new.failure) and not result.first_failed:
            raise failure
        if failure:
            result.notes.append(_summary(old, new))
        return outcome

    def _plans_another_run(self, outcome: Outcome) -> bool:
        """Where this one may have failed, or agreed, only for what it left out."""
        (result, old, new), extent = outcome, self._extent
        if result.first_failed:
            if extent is None or not _may_be_from_cut_loaders(outcome, extent):
                return False
            _say(f"They differ in {result.first_failed.quantity}, perhaps as loaders were cut.")
            self._extent = replace(extent, batches=None, validation_batches=None)
            self._use_whole_loaders()
        elif self._may_need_earlier_runs(old, new):
            _say("That failed without the log folders of earlier runs, so they are put back.")
            self._legacy = replace(self._legacy, earlier_runs=[])
            self._migrated = replace(self._migrated, earlier_runs=[])
        elif extent is None:
            return False
        elif old.failure or new.failure:
            if not ((old.was_cut or new.was_cut) and self._may_fail_when_cut(old, new)):
                return False
            self._notes.append(f"both ran in full, since after a short run {_summary(old, new)}")
            self._extent = None
        else:
            periods = (stage.longest_period for stage in old.stages if stage.has_cut_epochs)
            self._extent = replace(extent, epochs=max([extent.epochs, *periods]))
            return self._extent != extent
        return True

    def _may_need_earlier_runs(self, old: Trace, new: Trace) -> bool:
        trace, project = (old, self._legacy) if old.failure else (new, self._migrated)
        names = [os.path.relpath(folder, project.folder) for folder in project.earlier_runs]
        is_named = any(name in _summary(old, new) for name in names)
        return bool(trace.failure and names) and (is_named or not trace.stages)

    def _may_fail_when_cut(self, old: Trace, new: Trace) -> bool:
        """A script may assert on its results. A port's own training has no such excuse."""
        is_between_trainings = len(new.whole_stages) == len(new.stages)
        return bool(old.failure) or (self._legacy.is_script and is_between_trainings)

    def _use_whole_loaders(self) -> None:
        self._rehearsed = replace(self._rehearsed, batches=None, validation_batches=None)

    # Rehearsals

    def _rehearse(self, outcome: Outcome) -> Outcome:
        result, old, new = outcome
        covers_all_steps = self._extent is not None and not self._legacy.counts_steps
        planned = plan_rehearsals(old, new, covers_all_steps)
        self._rehearsed = replace(self._rehearsed, epochs=count_epochs(old))
        held = []
        for number, scenarios in enumerate(planned, 1):
            _say(f"Rehearsing all epochs on scripted scores: {number} of {len(planned)}.")
            held.append((scenarios, *self._hold_rehearsal(scenarios, result)))
            add_rehearsal(result, *held[-1])
            if result.first_failed:
                return outcome
        gaps = [self._gap_in(*rehearsal) for rehearsal in held]
        if not any(gaps):
            return outcome
        self._notes += filter(None, gaps)
        if self._extent is None or not old.was_cut:
            return outcome
        self._notes.append("both ran in full, to make up for that")
        self._extent = None
        outcome = self._run_for_real()
        for rehearsal in [] if outcome.result.first_failed else held:
            add_rehearsal(outcome.result, *rehearsal)
        return outcome

    def _hold_rehearsal(self, scenarios: list[Scenario], so_far: Comparison) -> tuple[Trace, Trace]:
        old, new = run_both(self._legacy, self._migrated, self._rehearsed, scenarios)
        add_rehearsal(result := copy.deepcopy(so_far), scenarios, old, new)
        if new.failure and not (result.first_failed or self._may_fail_when_cut(old, new)):
            raise new.failure
        stages = zip(old.stages, new.stages, strict=False)
        is_uneven = any(one.schedules_batches != other.schedules_batches for one, other in stages)
        if result.first_failed and is_uneven and self._rehearsed.batches:
            _say("Only one of them has a scheduler to step through the batches left out: again.")
            self._use_whole_loaders()
            return self._hold_rehearsal(scenarios, so_far)
        return old, new

    def _gap_in(self, scenarios: list[Scenario], old: Trace, new: Trace) -> str | None:
        done = min(len(old.whole_stages), len(new.whole_stages))
        cause = _summary(old, new) if old.failure or new.failure else "both ended early"
        if done < len(scenarios):
            return f"a rehearsal did not get through {self._unit} {done + 1}: {cause}"
        if old.failure or new.failure:
            return f"a rehearsal did not get to the end after the last {self._unit}: {cause}"
        return None

    def _note_what_was_not_seen(self, old: Trace) -> None:
        project = self._legacy
        if hidden := [os.path.relpath(folder, project.folder) for folder in project.earlier_runs]:
            self._notes.append(f"the script ran without its earlier logs: {few(hidden)}")
        calls = list(unreached_trainings(project, old.afterwards.calling_lines))
        if calls and not old.failure:
            advice = "; if that depends on results, use --full" if old.was_cut else ""
            self._notes.append(
                f"not compared, as the script did not reach it: {few(calls)}{advice}"
            )


def _may_be_from_cut_loaders(outcome: Outcome, extent: Extent) -> bool:
    """As when a port chains several loaders, or its code acts on a loader's last batch."""
    first = outcome.result.first_failed and outcome.result.first_failed.first
    stages = [*outcome.legacy.stages, *outcome.migrated.stages]
    if not (first and extent.batches and any(stage.has_cut_loaders for stage in stages)):
        return False
    if first.place == AS_PLANNED:
        return first.quantity == REMAINDER
    return (1, extent.batches) <= first.moment <= END


def _part(extent: Extent | None) -> str:
    if extent is None:
        return "all"
    length = f"epochs of {extent.batches} batches" if extent.batches else "whole epochs"
    return f"up to {extent.epochs} {length}"


def _summary(old: Trace, new: Trace) -> str:
    side, trace = ("legacy", old) if old.failure else ("migrated", new)
    return f"the {side} project failed with `{_cause(trace)}`"


def _say(text: str) -> None:
    print(text, flush=True)
