"""Imports installed libraries in a child process, to confirm what their source leaves in doubt.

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
from typing import Any

_SECONDS = 180
GPUS = "torch.cuda.device_count"


def ask(questions: Sequence[tuple[str, int]], search_path: Sequence[str]) -> list[dict[str, Any]]:
    """Answer each dotted name, of which so many parts must be modules. `{}` is no answer."""
    if not questions:
        return []
    with tempfile.TemporaryDirectory() as folder:
        try:
            child = subprocess.run(
                [sys.executable, "-I", "-B", __file__],
                input=json.dumps([search_path, questions]),
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                cwd=folder,
                env=os.environ | {"NO_ALBUMENTATIONS_UPDATE": "1"},
                timeout=_SECONDS,
                check=True,
            )
            return json.loads(child.stdout.rpartition("\n")[2])
        except (subprocess.SubprocessError, ValueError):
            return [{} for _ in questions]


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
    sys.path[:], questions = json.load(sys.stdin)
    answers = []
    for question in questions:
        try:
            answers.append(_answer(*question))
        except (Exception, SystemExit):  # it may need Catalyst, or a name that a run restores
            answers.append({})
    print(f"\n{json.dumps(answers)}", end="", flush=True)
    os._exit(0)  # so that nothing more is printed


if __name__ == "__main__":
    _serve()
