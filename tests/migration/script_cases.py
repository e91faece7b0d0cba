"""The parity cases that are training scripts, and project B, as projects to migrate."""

import json
import re
import shlex
import shutil
from pathlib import Path

from tests.migration.cases import CASES, CONFIGS, Case

FOLDS = Path(__file__).parents[1] / "verification" / "ports" / "B" / "before"
EXAMPLES = {"folds": (FOLDS, "train.py"), "configs/stepwise": (CONFIGS, "stepwise/train.py")}


def _trains(folder):
    code = "".join(file.read_text() for file in folder.glob("*.py"))
    return re.search(r"\.train\(\s*[^)\s]|\.run\(\)", code)


def _scripts_of(folder):
    steps = map(shlex.split, json.loads((folder / "case.json").read_text())["steps"])
    return [words[1:] for words in steps if words[0] == "run"]


SCRIPT_CASES = [
    file.parent.relative_to(CASES).as_posix()
    for file in sorted(CASES.rglob("case.json"))
    if _scripts_of(file.parent) and _trains(file.parent)
]
HOSTED = {
    "19.11.1/runner_state": "`run_experiment`, and a callback that forgives an exception",
    "21.12/callback_events": "a callback that raises after the optimizer's step",
    "22.4/check_and_overfit": "`check` and `overfit`",
}
"""The sweep fails if any other is not free."""


class ScriptCase(Case):
    """One of the scripts of a case."""

    def __init__(self, name, words, folder, python):
        self.folder, self.out, self._python = folder / "old", folder / "new", python
        self.trace, self.words = folder / "trace.jsonl", words
        source = EXAMPLES[name][0] if name in EXAMPLES else CASES / name
        shutil.copytree(source, self.folder, ignore=shutil.ignore_patterns("__pycache__"))
        commands = commands_of(name)
        for script, *rest in commands[: commands.index(words)]:  # it may need their files
            self.run("-m", "bridge", "run", *rest[-2:], script, *rest[:-2])


def commands_of(name):
    if name in EXAMPLES:
        return [[EXAMPLES[name][1]]]
    release = json.loads((CASES / name / "case.json").read_text())["release"]
    return [[*words, "--catalyst", release] for words in _scripts_of(CASES / name)]
