"""Which release a project was written for, when the user does not say. Runs none of its code."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bridge.compat import releases
from bridge.compat.detection.clues import Clue
from bridge.compat.detection.code import clues_in_code, read_project
from bridge.compat.detection.pins import find_pins
from bridge.compat.detection.shapes import clues_in_config, source_files
from bridge.compat.quirks import numerical_values
from bridge.compat.releases import Release
from bridge.config.config import Config
from bridge.errors import BridgeError


@dataclass(frozen=True)
class Detection:
    release: Release
    reason: str
    rivals: Sequence[Release] = ()
    """The other releases that fit as well, and would train differently."""

    def __str__(self) -> str:
        line = f"running as Catalyst {self.release.name}: {self.reason}"
        if not self.rivals:
            return line
        first, last = self.rivals[0].name, self.rivals[-1].name
        others = first if first == last else f"releases from {first} to {last}"
        return (
            f"{line}; {others} would fit too and train differently, so name yours with --catalyst"
        )


def detect_config(config: Config, expdir: str | None = None) -> Detection:
    modules = read_project(source_files(config, expdir))
    shape = clues_in_config(config, modules)
    pins = find_pins([*(path.parent for path in config.paths), Path.cwd()])
    if not (shape or pins):
        raise config.error(
            (),
            "this has neither the `stages` nor the `run` of a Catalyst config",
            fix="pass all of the project's config files",
        )
    return decide(pins, [*shape, *clues_in_code(modules)])


def detect_scripts(files: Sequence[Path]) -> Detection:
    """Those of the files that exist are the entry points."""
    modules = read_project(file for file in files if file.is_file())
    folders = [*(file.parent for file in list(modules)[:1]), Path.cwd()]
    return decide(find_pins(folders), clues_in_code(modules))


def decide(pins: Sequence[Clue], clues: Sequence[Clue]) -> Detection:
    """The first pin is binding. Of the releases that it allows, those that fit most clues remain.

    A clue may be wrong, since projects hold files that failed even on their own release.
    """
    allowed = [it for it in releases.RELEASES if not pins or it in pins[0].releases]
    if not allowed:
        span = f"{releases.RELEASES[0].name} to {releases.RELEASES[-1].name}"
        problem = f"{pins[0].text}, which is not among the releases that bridge runs, {span}"
        raise BridgeError(problem, fix="name the nearest with --catalyst")
    fitting = _best_fit(allowed, [clue for clue in clues if clue.weight >= 1])
    chosen = _most_likely(_best_fit(fitting, clues))
    other_pins = {it for pin in pins[1:] if chosen not in pin.releases for it in pin.releases}
    rivals = [
        it for it in releases.RELEASES if it in {*fitting, *other_pins} and _differ(it, chosen)
    ]
    reasons = [pin.text for pin in pins[:1]] + _telling(clues, chosen, set(allowed))
    return Detection(chosen, ", and ".join(reasons) or "nothing names a release", rivals)


def _best_fit(candidates: Sequence[Release], clues: Sequence[Clue]) -> list[Release]:
    scores = {it: sum(clue.weight for clue in clues if it in clue.releases) for it in candidates}
    return [it for it in candidates if scores[it] == max(scores.values())]


def _most_likely(fitting: Sequence[Release]) -> Release:
    """The installed release, else the latest that stands for a generation, else the latest."""
    preferred = [releases.installed(), *reversed(releases.REFERENCES.values())]
    return next((it for it in preferred if it in fitting and it is not None), fitting[-1])


def _differ(one: Release, other: Release) -> bool:
    same_face = one.generation == other.generation
    return not same_face or numerical_values(one.quirks) != numerical_values(other.quirks)


def _telling(clues: Sequence[Clue], chosen: Release, remaining: set[Release]) -> list[str]:
    """The two clues that rule out the most."""
    texts: list[str] = []
    agreeing = [clue for clue in clues if chosen in clue.releases]
    while agreeing and len(texts) < 2:
        best = min(agreeing, key=lambda clue: len(clue.releases & remaining))
        if best.releases >= remaining:
            break
        texts.append(best.text)
        remaining = remaining & best.releases
    return texts
