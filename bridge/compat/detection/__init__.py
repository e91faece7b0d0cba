"""Detects which release a project was written for, without running any of its code."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bridge import releases
from bridge.compat.detection.clues import Clue
from bridge.compat.detection.code import clues_beside, clues_in_code, pins_in_code, read_project
from bridge.compat.detection.differences import training_alike
from bridge.compat.detection.pins import find_pins, is_exact, pins_in_notebook
from bridge.compat.detection.shapes import clues_in_config, source_files
from bridge.compat.detection.usage import ANYTHING, Usage, usage_of
from bridge.config.config import Config
from bridge.errors import BridgeError
from bridge.releases import Release


class AmbiguousReleaseError(BridgeError):
    """A project fits releases that would train it differently."""


@dataclass(frozen=True)
class Detection:
    release: Release
    reason: str
    candidates: Sequence[Sequence[Release]] = ()
    """All releases that fit, in groups that would train the project alike."""

    disagreeing_pins: Sequence[Clue] = ()

    with_a_runner: "Detection | None" = None
    """The result instead, if the project has a runner that its files do not show."""

    @property
    def rivals(self) -> list[Release]:
        """Return the candidates that would train differently from `release`."""
        return [
            release for group in self.candidates if self.release not in group for release in group
        ]

    def __str__(self) -> str:
        alike = sum(map(len, self.candidates)) > 1 and not (self.rivals or self.with_a_runner)
        others = "; the other releases that fit train it alike" if alike else ""
        return f"running as Catalyst {self.release.name}: {self.reason}{others}"

    @property
    def fix(self) -> str:
        name = self.release.name
        if self.disagreeing_pins:
            pins = ", but ".join(pin.text for pin in self.disagreeing_pins)
            return f"{pins}: make them agree, or pass its release, as in --catalyst {name}"
        return (
            f"add the line `catalyst=={name}` to requirements.txt or pass --catalyst {name}, "
            f"with the release that it was written for in place of {name}"
        )

    def refusal(self) -> AmbiguousReleaseError:
        groups = (", ".join(release.name for release in group) for group in self.candidates)
        lines = (
            textwrap.fill(names, 100, initial_indent="  - ", subsequent_indent="    ")
            for names in groups
        )
        problem = "the project fits these Catalyst releases, and each group trains it differently:"
        return AmbiguousReleaseError("\n".join([problem, *lines]), fix=self.fix)


def detect_config(
    config: Config,
    expdir: str | None = None,
    flags: Sequence[str] = (),
    named: Release | None = None,
) -> Detection:
    """Detect a config's release. `flags` are the command's arguments, which may enable more."""
    modules = read_project(source_files(config, expdir))
    shape = clues_in_config(config, modules)
    pins = find_pins([*(path.parent for path in config.paths), Path.cwd()])
    if not (shape or pins):
        raise config.error(
            (),
            "this has neither the `stages` nor the `run` of a Catalyst config",
            fix="pass all of the project's config files",
        )
    return decide(pins, [*shape, *clues_in_code(modules)], usage_of(modules, config, flags), named)


def detect_scripts(files: Sequence[Path]) -> Detection:
    """Detect the release from those of the entry points that exist. A notebook has none."""
    modules = read_project(file for file in files if file.is_file())
    folders = [*(file.parent for file in list(modules)[:1]), Path.cwd()]
    in_notebook = [pin for file in files for pin in pins_in_notebook(file)]
    pins = list(pins_in_code(modules))[:1] or [*in_notebook, *find_pins(folders)]
    usage = usage_of(modules) if files else ANYTHING
    return decide(
        pins,
        clues_in_code(modules),
        Usage() if usage.names_its_release else usage,
        siblings=clues_beside(folders[0]) if modules and not is_exact(pins) else (),
    )


def decide(
    pins: Sequence[Clue],
    clues: Sequence[Clue],
    usage: Usage = ANYTHING,
    named: Release | None = None,
    siblings: Sequence[Clue] = (),
) -> Detection:
    """Choose, among the releases that the pins allow, one that fits the most clues.

    A clue may be wrong, since projects hold files that failed even on their own release. `named` is
    a release that the user has installed, which is taken if it remains. `siblings` are the clues in
    the project's other scripts: they narrow the choice, if some release fits them all.
    """
    allowed, disagreeing = _allowed_by(pins)
    certain = [clue for clue in clues if clue.weight >= 1]
    fitting = _best_fit(allowed, certain)
    if named is not None and named in fitting:
        return Detection(named, "it is installed")
    if shared := [one for one in fitting if all(one in clue.releases for clue in siblings)]:
        fitting, clues = shared, [*clues, *siblings]
    chosen = _most_likely(_best_fit(fitting, clues))
    others = {release for pin in disagreeing for release in pin.releases}
    others = {release for release in others if release in _best_fit([release, chosen], certain)}
    candidates = [
        release for release in releases.RELEASES if release in others or release in fitting
    ]
    reasons = [pin.text for pin in pins[:1]] + _strongest_reasons(clues, chosen, set(allowed))
    found = Detection(
        chosen,
        ", and ".join(reasons) or "nothing names a release",
        training_alike(candidates, usage),
        [pins[0], *disagreeing] if others else (),
    )
    if not usage.has_runner:
        unseen = replace(found, candidates=training_alike(candidates, ANYTHING))
        return replace(found, with_a_runner=unseen if unseen.rivals else None)
    return found


def _allowed_by(pins: Sequence[Clue]) -> tuple[list[Release], list[Clue]]:
    """Return the releases that the pins allow, and the pins that contradict the earlier ones."""
    if pins and not pins[0].releases:
        span = f"{releases.RELEASES[0].name} to {releases.RELEASES[-1].name}"
        problem = f"{pins[0].text}, which is not among the releases that bridge runs, {span}"
        raise BridgeError(problem, fix="name the nearest with --catalyst")
    allowed, disagreeing = releases.RELEASES, []
    for pin in pins:
        if narrowed := [release for release in allowed if release in pin.releases]:
            allowed = narrowed
        else:
            disagreeing.append(pin)
    return allowed, disagreeing


def _best_fit(candidates: Sequence[Release], clues: Sequence[Clue]) -> list[Release]:
    scores = {
        release: sum(clue.weight for clue in clues if release in clue.releases)
        for release in candidates
    }
    return [release for release in candidates if scores[release] == max(scores.values())]


def _most_likely(fitting: Sequence[Release]) -> Release:
    """Return the latest reference release of a generation, or else the latest release."""
    preferred = reversed(releases.REFERENCES.values())
    return next((release for release in preferred if release in fitting), fitting[-1])


def _strongest_reasons(
    clues: Sequence[Clue], chosen: Release, remaining: set[Release]
) -> list[str]:
    """Return the texts of the two clues that rule out the most releases."""
    texts: list[str] = []
    agreeing = [clue for clue in clues if chosen in clue.releases]
    while agreeing and len(texts) < 2:
        best = min(agreeing, key=lambda clue: len(clue.releases & remaining))
        if best.releases >= remaining:
            break
        texts.append(best.text)
        remaining = remaining & best.releases
    return texts
