"""Imports installed libraries in a child process, to learn what their source cannot show.

The child runs this file by itself, in an empty folder and without the project on its path.
"""

import contextlib
import importlib
import inspect
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_SECONDS = 180
_ANSWERS = "answers.jsonl"
GPUS = "torch.cuda.device_count"


def ask(
    questions: Sequence[tuple[str, int]], search_path: Sequence[str], release: str | None = None
) -> list[dict[str, Any]]:
    """Answer each dotted name, of which so many parts must be modules. `{}` is no answer.

    A library that imports Catalyst gets `release`.
    """
    if not questions:
        return []
    with tempfile.TemporaryDirectory() as folder:
        try:
            status = subprocess.run(
                [sys.executable, "-I", "-B", __file__],
                input=json.dumps([search_path, release, questions]).encode(),
                capture_output=True,
                cwd=folder,
                env=os.environ | {"NO_ALBUMENTATIONS_UPDATE": "1"},
                timeout=_SECONDS,
            ).returncode
        except subprocess.TimeoutExpired:
            status = 0
        written = Path(folder, _ANSWERS)
        lines = written.read_text().splitlines() if written.exists() else None
    answers = list(map(json.loads, lines or ()))
    if status and lines is not None and len(answers) < len(questions):
        answers.append({"error": f"Python stopped with status {status}"})
    return answers + [{} for _ in questions[len(answers) :]]


def signature_of(parameters: list[tuple[str, str, bool]]) -> inspect.Signature:
    kind_of = inspect.Parameter
    return inspect.Signature(
        [
            kind_of(name, getattr(kind_of, kind), default=kind_of.empty if is_required else None)
            for name, kind, is_required in parameters
        ]
    )


def _answer(dotted_name: str, modules: int) -> dict[str, Any]:
    parts = dotted_name.split(".")
    found: Any = None
    for count, part in enumerate(parts, 1):
        path = ".".join(parts[:count])
        if count > modules and hasattr(found, part):
            found = getattr(found, part)
        elif count > 1 and not inspect.ismodule(found):
            return {"found": True}
        else:
            try:
                found = importlib.import_module(path)
            except ModuleNotFoundError as error:
                if error.name != path:
                    raise
                return {"missing": path, "known": [name for name in dir(found) if name[0] != "_"]}
    answer: dict[str, Any] = {"found": found() if dotted_name == GPUS else True}
    # A decorator may take arguments that the function inside it does not.
    for key, follows in (("outer", False), ("inner", True)):
        with contextlib.suppress(TypeError, ValueError):
            parameters = inspect.signature(found, follow_wrapped=follows).parameters.values()
            answer[key] = [
                (one.name, one.kind.name, one.default is one.empty) for one in parameters
            ]
    return answer


def _serve() -> None:
    sys.path[:], release, questions = json.load(sys.stdin)
    _adapt_as_a_run_does(release)
    # One line for each answer, so that a library that crashes Python can be named.
    with open(_ANSWERS, "w", buffering=1) as answers:
        for question in questions:
            try:
                answer = _answer(*question)
            except (Exception, SystemExit) as error:
                needs_release = release is None and getattr(error, "name", "") == "catalyst"
                answer = {} if needs_release else {"error": f"{type(error).__name__}: {error}"}
            print(json.dumps(answer), file=answers)
    os._exit(0)  # a library's threads must not hold it up


def _adapt_as_a_run_does(release: str | None) -> None:
    sys.path.append(str(Path(__file__).parents[2]))
    importlib.import_module("bridge.libraries.adapting").adapt_libraries()
    if release is not None:
        importlib.import_module("bridge").install(release)
    sys.path.remove(str(Path(__file__).parents[2]))


if __name__ == "__main__":
    _serve()
