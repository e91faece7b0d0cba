"""Finds the pinned Catalyst version in a project's requirements, packaging and lock files."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from bridge.compat.detection.clues import Clue
from bridge.config.reading import decode
from bridge.releases import RELEASES, Release

# Lock files first: they say what was really installed.
_FILES = """
    poetry.lock uv.lock pdm.lock Pipfile.lock conda-lock.y*ml requirements.txt
    *requirements*.txt *requirements*.in requirements/*.txt requirements/*.in pyproject.toml
    setup.py setup.cfg Pipfile *environment*.y*ml env*.y*ml conda*.y*ml
    Dockerfile* docker/Dockerfile* docker/*requirements*.txt setup.sh install.sh
""".split()  # noqa: SIM905
_LEVELS_UP = 3
INSTALLING = re.compile(r"^[^#\n]*\b(?:pip3?|conda|mamba) +(?:-\S+ +)*install\b(?:.*\\\n)*.*", re.M)

_NAME = r"(?<![\w./-])catalyst"
_VERSION = r"\d[\w.*]*"
_CLAUSE = rf"(?:[<>~!=]=|===|[<>=^~])[ \t]*{_VERSION}"
_SPECIFIER = rf"(?P<specifier>{_CLAUSE}(?:[ \t]*,[ \t]*{_CLAUSE})*)"
_QUOTED = r"""["'](?P<specifier>[^"'\n]+)["']"""
_FORMS = [
    re.compile(form, re.IGNORECASE | re.MULTILINE)
    for form in (
        rf"""name\s*[=:]\s*["']?catalyst["']?\s*\n\s*version\s*[=:]\s*["']?(?P<specifier>{_VERSION})""",
        rf'"catalyst"\s*:\s*\{{[^{{}}]*?"version"\s*:\s*{_QUOTED}',
        rf"""^["']?catalyst["']?[ \t]*=[ \t]*(?:\{{[^{{}}]*?version\s*=\s*)?{_QUOTED}""",
        rf"{_NAME}(?:\[[^\]\n]*\])?[ \t]*\(?{_SPECIFIER}",
        r"/catalyst(?:(?:\.git)?@|/archive/(?:refs/tags/)?)v?(?P<specifier>\d\d(?:\.\d+)+)",
    )
]


def find_pins(folders: Iterable[Path]) -> list[Clue]:
    """Return the pins up to the nearest folder that has an exact one, exact ones first."""
    pins: list[Clue] = []
    for folder in dict.fromkeys(
        parent for start in folders for parent in _up_to_project_root(start)
    ):
        files = dict.fromkeys(file for pattern in _FILES for file in sorted(folder.glob(pattern)))
        pins += (pin for file in files for pin in _pins_in(file))
        if is_exact(pins):
            break
    return sorted(pins, key=lambda pin: len(pin.releases) > 1)


def is_exact(pins: Iterable[Clue]) -> bool:
    return any(len(pin.releases) <= 1 for pin in pins)


def pins_in_notebook(file: Path) -> list[Clue]:
    """Return the pin of the last line that installs Catalyst, as `!pip install catalyst==20.6`."""
    if file.suffix.lower() != ".ipynb":
        return []
    try:
        cells = enumerate(json.loads(decode(file.read_bytes()))["cells"], 1)
        codes = {n: "".join(cell["source"]) for n, cell in cells if cell["cell_type"] == "code"}
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return []  # whoever runs or checks the notebook says what is wrong with it
    return pins_in_cells(codes, file)


def pins_in_cells(codes: Mapping[int, str], file: Path) -> list[Clue]:
    pins: list[Clue] = []
    for number, code in codes.items():
        code = code.replace("\r\n", "\n")
        for command in INSTALLING.finditer(code):
            lines_above = "\n" * code.count("\n", 0, command.start())
            pins += _pins_in_text(lines_above + command[0], f"{file}:cell {number}")
    return pins[-1:]


def _up_to_project_root(start: Path) -> Iterator[Path]:
    start = start.resolve()
    for folder in [start, *start.parents][: _LEVELS_UP + 1]:
        if folder in (Path.home(), folder.parent) and folder != start:
            return
        yield folder
        if (folder / ".git").exists():
            return


def _pins_in(file: Path) -> Iterator[Clue]:
    try:
        text = decode(file.read_bytes()).replace("\r\n", "\n")
    except OSError:
        return
    shown = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
    yield from _pins_in_text(text, str(shown))


def _pins_in_text(text: str, shown: str) -> Iterator[Clue]:
    text = re.sub(r"(^|[ \t])#.*", "", text, flags=re.MULTILINE)
    # A lock file also lists what other packages ask for; its own entry has the first form.
    matches = next(filter(None, (list(form.finditer(text)) for form in _FORMS)), [])
    for match in matches:
        if (allowed := _allowed(match["specifier"])) is not None:
            line = text.count("\n", 0, match.start("specifier")) + 1
            yield Clue(f"{shown}:{line} pins catalyst {match['specifier'].strip()}", allowed)


def _allowed(specifier: str) -> frozenset[Release] | None:
    """Return the releases that a version specifier allows, or None if it is invalid."""
    clauses = [
        re.sub(r"\s|(rc|a|b|\.dev|\.post)\d*$", "", clause) for clause in specifier.split(",")
    ]
    try:
        wanted = SpecifierSet(",".join(map(_in_pips_syntax, clauses)))
    except InvalidSpecifier:
        return None
    return frozenset(release for release in RELEASES if wanted.contains(release.name))


def _in_pips_syntax(clause: str) -> str:
    """Translate Poetry's `^20.6`, `~20.6` and `20.6`, and conda's `=20.6`, to pip's syntax."""
    sign, version = re.fullmatch(r"(\D*)(.*)", clause).groups()  # type: ignore[union-attr]
    if sign in ("^", "~"):
        fixed = version.split(".")[: 1 if sign == "^" else 2]
        return f">={version},=={'.'.join(fixed)}.*"
    return f"=={version}" if sign in ("", "=", "===") else clause
