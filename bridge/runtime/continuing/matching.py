"""Finding a training's own state among those of a folder, or saying why the run cannot go on."""

import os
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from bridge.errors import BridgeError
from bridge.notices import notify
from bridge.runtime.continuing import analysis, format1, settings, sources
from bridge.runtime.continuing.fingerprint import FIRST_WEIGHTS, ROWS, Fingerprint
from bridge.runtime.continuing.folder import StateFolder
from bridge.runtime.continuing.header import Header
from bridge.runtime.continuing.run import FLAG, Run

WITHOUT_VARIABLE = "BRIDGE_CONTINUE_WITHOUT"
_COPIES_OF_THE_CONFIG = ("._config", ".stages_config", "._stage_config")
_ARGUMENTS = "the script's arguments"


def refusal(folder: StateFolder, problem: str, remedy: str = "undo that") -> BridgeError:
    files = sorted(Path(folder.logdir).glob("*/*last*.pth"), key=lambda file: len(file.name))
    weights = f"`resume` set to {files[0]}" if files else "your own code loading them"
    fix = (
        f"{remedy}. Or leave out {FLAG}: to start afresh, or to go on from the saved weights on "
        f"purpose, with {weights}"
    )
    return BridgeError(f"the run cannot go on: {problem}", where=folder.logdir, fix=fix)


def refuse_changes(folder: StateFolder, changes: Sequence[str]) -> None:
    if changes:
        raise refusal(folder, f"this has changed since it was saved:{settings.listed(changes)}")


def not_waived(labels: Iterable[str]) -> list[str]:
    waived = os.environ.get(WITHOUT_VARIABLE, "").split(",")
    return [label for label in dict.fromkeys(labels) if label not in waived]


def _how_to_waive(labels: Sequence[str]) -> str:
    earlier = filter(None, [os.environ.get(WITHOUT_VARIABLE)])
    setting = f"{WITHOUT_VARIABLE}={shlex.quote(','.join([*earlier, *labels]))}"
    return f"If it does not shape the result, set {setting}"


def refuse_lost(folder: StateFolder, lost: Iterable[str]) -> None:
    if labels := not_waived(lost):
        problem = f"this state of the project cannot be restored:{settings.listed(labels)}"
        remedy = "give its holder `state_dict` and `load_state_dict` for the next run"
        raise refusal(folder, problem, f"{remedy}. {_how_to_waive(labels)}")


def refuse_globals_of_format_1(folder: StateFolder, changed: Sequence[str]) -> None:
    """Format 1 saved no globals. The first epoch after it shows which ones training changes."""
    usage = analysis.Usage() if changed else ()
    used = [label for label in changed if label.split()[-1].rpartition(".")[2] in usage]
    if labels := not_waived(used):
        problem = f"its state is of format 1, which did not save:{settings.listed(labels)}"
        raise refusal(folder, problem, _how_to_waive(labels).replace("If", "if", 1))


class StateSearch:
    """`wanted` describes the training that is about to start."""

    def __init__(self, run: Run, folder: StateFolder, wanted: Header, max_steps: int) -> None:
        self._run, self._folder, self._wanted, self._max_steps = run, folder, wanted, max_steps
        self.unclaimed = [
            header
            for number, header in sorted(folder.headers.items())
            if number not in folder.claimed
        ]
        self._differences = {header.number: self._compare(header) for header in self.unclaimed}

    def _compare(self, saved: Header) -> list[str]:
        now = self._wanted.fingerprint
        assert now is not None
        if saved.fingerprint is None:
            found = self._compare_format_1(saved, now.settings)
        else:
            found = saved.fingerprint.differences(now, saved.is_finished, self._run.is_config)
        found += [] if self._has_our_arguments(saved) else [_ARGUMENTS]
        return found + ([] if saved.last_step in (None, self._max_steps) else ["max_steps"])

    def _compare_format_1(self, saved: Header, now: dict[str, str]) -> list[str]:
        first = next(
            (header for header in self.unclaimed if header.title == self._wanted.title), None
        )
        if saved is not first:
            return ["the stage"]
        then = format1.settings_that_must_fit(self._folder.state_of(saved.number)["bridge"])
        shared = {name: value for name, value in then.items() if name in now or "/" not in name}
        return settings.changes_between(
            shared, {name: now[name] for name in shared.keys() & now.keys()}
        )

    def _has_our_arguments(self, saved: Header) -> bool:
        salt, epochs = self._folder.manifest.salt, (self._wanted.num_epochs, saved.num_epochs)
        variants = settings.with_other_epochs(self._run.arguments, *epochs)
        digests = (
            settings.digest_of_arguments(words, self._folder.logdir, salt) for words in variants
        )
        return saved.command in digests

    def own_state(self) -> Header | None:
        """Trainings with equal fingerprints take their states in order."""
        alike = (header for header in self.unclaimed if not self._differences[header.number])
        saved = min(
            alike, key=lambda header: header.num_epochs != self._wanted.num_epochs, default=None
        )
        if saved is None:
            return None
        if saved.epoch > self._wanted.num_epochs:
            problem = (
                f"it has done {saved.epoch} epochs, and {self._wanted.num_epochs} are asked for"
            )
            raise refusal(self._folder, problem)
        if saved.fingerprint is None:
            self._check_order()
        else:
            self._check_other_values(saved.fingerprint)
        return saved

    def _check_order(self) -> None:
        """Format 1 has no fingerprints, so a skipped fold would hand its state to the next one."""
        has_several = len(self._folder.headers) > 1 or analysis.enclosing_loop() is not None
        if has_several and analysis.may_skip_trainings() and not_waived(["order"]):
            problem = (
                "its states are of format 1, known by their order, and the script may skip one"
            )
            remedy = f"if it makes the same calls in the same order, set {WITHOUT_VARIABLE}=order"
            raise refusal(self._folder, problem, remedy)

    def _check_other_values(self, then: Fingerprint) -> None:
        """A value may differ only if the code does nothing with it but stop or report."""
        now = self._wanted.fingerprint
        assert now is not None
        if not (labels := then.other_values(now)):
            return
        usage = analysis.Usage()
        names = now.source_names
        used = [label for label in labels if any(name in usage for name in names.get(label, ()))]
        if self._run.is_config:  # its config has been compared already, key by key
            used = [label for label in used if not label.endswith(_COPIES_OF_THE_CONFIG)]
        if used := not_waived(used):
            problem = f"the code uses values that have changed:{settings.listed(used)}"
            raise refusal(self._folder, problem, f"undo that. {_how_to_waive(used)}")
        notify(f"the run goes on, though these have other values: {', '.join(labels)}")

    @property
    def nearest(self) -> Header | None:
        def distance(saved: Header) -> tuple[bool, int, bool]:
            is_other_stage = saved.title != self._wanted.title
            return is_other_stage, len(self._differences[saved.number]), saved.is_finished

        # States from before an earlier training was extended are out of date.
        passed = [
            header.serial
            for header in self._folder.headers.values()
            if header not in self.unclaimed
        ]
        later = (header for header in self.unclaimed if header.serial > max(passed, default=0))
        return min(later, key=distance, default=None)

    def explain_absence(self) -> None:
        """Another fold or trial starts afresh. A training that has been changed is refused."""
        saved, wanted = self.nearest, self._wanted
        if saved is None or self._run.has_trained or saved.title != wanted.title:
            return
        changes = self._differences[saved.number]
        has_other_rows = ROWS in changes and all(header.is_finished for header in self.unclaimed)
        is_other_command = not any(map(self._has_our_arguments, self._folder.headers.values()))
        then, now = saved.fingerprint, wanted.fingerprint
        is_only_one = self._run.is_config or then is None or now is None
        has_our_settings = then is not None and now is not None and then.settings == now.settings
        is_longer = has_our_settings and saved.num_epochs != wanted.num_epochs
        read = self._folder.manifest.config_files
        edited = [
            name for name, content in sources.config_files(read).items() if content != read[name]
        ]
        if is_only_one or is_longer or ((is_other_command or edited) and not has_other_rows):
            refuse_changes(self._folder, [*edited, *changes])
        if not is_other_command:
            self._refuse_other_draws(changes)
        notify(
            f"this training has no state in {self._folder.logdir}, and starts afresh. The nearest "
            f"one, which is kept, differs in:{settings.listed(changes)}"
        )

    def _refuse_other_draws(self, changes: list[str]) -> None:
        """It may be the same training, with random numbers that the first run did not draw."""
        listed = settings.listed(changes)
        has_skipped = FIRST_WEIGHTS in changes or any(saved.is_finished for saved in self.unclaimed)
        if has_skipped and analysis.is_in_unseeded_loop():
            problem = (
                "its loop does not seed each training, so skipping one changes the random numbers "
                f"of the next. The nearest state differs in:{listed}"
            )
            remedy = (
                "remove the files by which the script skips its finished trainings: they are "
                "restored without training"
            )
            raise refusal(self._folder, problem, remedy)
        has_other_rows = any(change == ROWS or change.endswith(".indices") for change in changes)
        if has_other_rows and (call := analysis.unseeded_generator()):
            problem = f"its rows differ, and `{call}` cannot draw the same ones again:{listed}"
            raise refusal(self._folder, problem, "seed that generator for the next run")
