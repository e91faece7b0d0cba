"""Adds the version to install to the traceback of an error that a moved library caused."""

import re
import sys
import traceback
from collections.abc import Iterator
from types import TracebackType

from bridge.libraries.removals import general_advice, known_advice

# Read from the text, which is all that is left of an error in a loader's worker.
_MISSING = (
    (r"module '([\w.]+)' has no attribute '?(\w+)", r"\1.\2"),
    (r"module ([\w.]+) has no attribute (\w+)", r"\1.\2"),
    (r"cannot import name '(\w+)' from '([\w.]+)'", r"\2.\1"),
    (r"No module named '(\w+\.[\w.]+)'", r"\1"),
    (r"'(DataFrame|Series)' object has no attribute '(\w+)'", r"pandas.\1.\2"),
    (r"`np\.(\w+)` was removed", r"numpy.\1"),
)
_OLD_CALLS = {
    "albumentations": r"validation errors? for InitSchema",
    "pandas": r"\b(read_\w+|(NDFrame|DataFrame|Series)\.\w+)\(\) (got an unexpected|takes)",
}


def _candidates(message: str) -> Iterator[str | None]:
    for pattern, name in _MISSING:
        if found := re.search(pattern, message):
            yield known_advice(dotted_name := found.expand(name))
            if not dotted_name.startswith("pandas."):  # where it is mostly a misspelt column
                yield general_advice(dotted_name.partition(".")[0])
    for library, pattern in _OLD_CALLS.items():
        if re.search(pattern, message):
            yield general_advice(library)


def advice_for(message: str) -> str | None:
    return next(filter(None, _candidates(message)), None)


def explain(error: BaseException) -> None:
    if advice := advice_for("".join(traceback.format_exception_only(error))):
        print(f"  fix: {advice}", file=sys.stderr)


def explain_uncaught_errors() -> None:
    show = sys.excepthook

    def show_and_explain(
        kind: type[BaseException], error: BaseException, frames: TracebackType | None
    ) -> None:
        show(kind, error, frames)
        explain(error)

    sys.excepthook = show_and_explain
