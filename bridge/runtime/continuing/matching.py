"""Finding a training's own state among those of a folder, or saying why the run cannot go on."""

from collections.abc import Sequence
from pathlib import Path

from bridge.errors import BridgeError
from bridge.notices import notify
from bridge.runtime.continuing import migration, settings, sources
from bridge.runtime.continuing.fingerprint import ROWS
from bridge.runtime.continuing.folder import StateFolder
from bridge.runtime.continuing.header import Header
from bridge.runtime.continuing.run import FLAG, Run

_ARGUMENTS = "the script's arguments"


def refusal(folder: StateFolder, problem: str, remedy: str = "undo that") -> BridgeError:
    files = sorted(Path(folder.logdir).glob("*/*last*.pth"), key=lambda it: len(it.name))
    weights = f"`resume` set to {files[0]}" if files else "your own code loading them"
    fix = (
        f"{remedy}. Or leave out {FLAG}: to start afresh, or to go on from the saved weights on "
        f"purpose, with {weights}"
    )
    return BridgeError(f"the run cannot go on: {problem}", where=folder.logdir, fix=fix)


def refuse_changes(folder: StateFolder, changes: Sequence[str]) -> None:
    if changes:
        raise refusal(folder, f"this has changed since it was saved:{settings.listed(changes)}")


class Search:
    """`wanted` describes the training that is about to start."""

    def __init__(self, run: Run, folder: StateFolder, wanted: Header, max_steps: int) -> None:
        self._run, self._folder, self._wanted, self._max_steps = run, folder, wanted, max_steps
        self.unclaimed = [
            it for number, it in sorted(folder.headers.items()) if number not in folder.claimed
        ]
        self._differences = {it.number: self._compare(it) for it in self.unclaimed}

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
        first = next((it for it in self.unclaimed if it.title == self._wanted.title), None)
        if saved is not first:
            return ["the stage"]
        then = migration.settings_that_must_fit(self._folder.state_of(saved.number)["bridge"])
        shared = {name: it for name, it in then.items() if name in now or "/" not in name}
        return settings.changes_between(shared, {it: now[it] for it in shared.keys() & now.keys()})

    def _has_our_arguments(self, saved: Header) -> bool:
        salt, epochs = self._folder.manifest.salt, (self._wanted.num_epochs, saved.num_epochs)
        variants = settings.with_other_epochs(self._run.arguments, *epochs)
        digests = (settings.digest_of_arguments(it, self._folder.logdir, salt) for it in variants)
        return saved.command in digests

    def own_state(self) -> Header | None:
        """Trainings that are alike in everything take their states in order."""
        alike = (it for it in self.unclaimed if not self._differences[it.number])
        saved = min(alike, key=lambda it: it.num_epochs != self._wanted.num_epochs, default=None)
        if saved is None:
            return None
        if saved.epoch > self._wanted.num_epochs:
            problem = (
                f"it has done {saved.epoch} epochs, and {self._wanted.num_epochs} are asked for"
            )
            raise refusal(self._folder, problem)
        then, now = saved.fingerprint, self._wanted.fingerprint
        if then is None and not self._run.is_config:
            notify("this state is of format 1: it has no globals, and is known by its order alone")
        if then is not None and now is not None and (changed := then.tolerated(now)):
            notify(f"the run goes on, though these have other values: {', '.join(changed)}")
        return saved

    @property
    def nearest(self) -> Header | None:
        def distance(saved: Header) -> tuple[bool, int, bool]:
            is_other_stage = saved.title != self._wanted.title
            return is_other_stage, len(self._differences[saved.number]), saved.is_finished

        # What was saved before a training went further has nothing to say about what follows it.
        passed = [it.serial for it in self._folder.headers.values() if it not in self.unclaimed]
        later = (it for it in self.unclaimed if it.serial > max(passed, default=0))
        return min(later, key=distance, default=None)

    def explain_absence(self) -> None:
        """Another fold or trial starts afresh. A training that has been changed is refused."""
        saved, wanted = self.nearest, self._wanted
        if saved is None or self._run.has_trained or saved.title != wanted.title:
            return
        changes = self._differences[saved.number]
        has_other_rows = ROWS in changes and all(it.is_finished for it in self.unclaimed)
        is_other_command = not any(map(self._has_our_arguments, self._folder.headers.values()))
        then, now = saved.fingerprint, wanted.fingerprint
        is_only_one = self._run.is_config or then is None or now is None
        has_our_settings = then is not None and now is not None and then.settings == now.settings
        is_longer = has_our_settings and saved.num_epochs != wanted.num_epochs
        read = self._folder.manifest.config_files
        edited = [name for name, it in sources.config_files(read).items() if it != read[name]]
        if is_only_one or is_longer or ((is_other_command or edited) and not has_other_rows):
            refuse_changes(self._folder, [*edited, *changes])
        notify(
            f"this training has no state in {self._folder.logdir}, and starts afresh. The nearest "
            f"one, which is kept, differs in:{settings.listed(changes)}"
        )
