"""Parity cases as projects to migrate."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import yaml

from bridge.config.reading import read_file
from tests.parity import parity

CASES = parity.HERE / "cases"
ENVIRONMENT = os.environ | {
    "PYTHONPATH": os.pathsep.join([str(parity.HERE / "support"), os.environ.get("PYTHONPATH", "")]),
    "CUDA_VISIBLE_DEVICES": "",
}
CONFIGS = parity.HERE.parents[1] / "configs"
EXAMPLES = {
    **{
        f"configs/{file.parent.name}": (CONFIGS, "configs")
        for file in sorted(CONFIGS.glob("*/config.yml"))
    },
    "two_stages": (Path(__file__).parents[1] / "verification/ports/A/before", ""),
}


class Case:
    """A copy of a case or an example in a folder, prepared up to its first `fit`."""

    def __init__(self, name, folder, python):
        self.folder, self.out, self._python = folder / "old", folder / "new", python
        self.trace = folder / "trace.jsonl"
        if name in EXAMPLES:
            source, place = EXAMPLES[name]
            shutil.copytree(source, self.folder / place)
            self.words = [f"{name}/config.yml" if place else "config.yml"]
            return
        shutil.copytree(CASES / name, self.folder, ignore=shutil.ignore_patterns("__pycache__"))
        spec = json.loads((self.folder / "case.json").read_text())
        for verb, *words in map(shlex.split, spec["steps"]):
            if verb == "fit":
                self.words = [*words, "--catalyst", spec["release"]]
                break
            self.run(*words)

    def run(self, *words, cwd=None):
        argv, env = (
            [sys.executable, *map(str, words)],
            ENVIRONMENT | {"PARITY_TRACE": str(self.trace)},
        )
        done = self._python.run(argv, cwd or self.folder, env)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    def migrate(self):
        return self.run("-m", "bridge", "migrate", *self.words, "--out", self.out)

    def verify(self, *flags):
        return self.run("-m", "bridge", "verify", *self.words, "--against", self.out, *flags)

    def drop_own_callbacks(self):
        """They only report to the trace."""
        sources = [*self.folder.rglob("*.py")]
        pattern = r"^class (\w+)\((?:\w+\.)?Callback\)"
        own = {name for it in sources for name in re.findall(pattern, it.read_text(), re.M)}
        for word in (it for it in self.words if it.endswith((".yml", ".json"))):
            data = json.loads(json.dumps(read_file(self.folder / word)[0]))
            dump = (
                json.dumps if word.endswith(".json") else lambda it: yaml.dump(it, sort_keys=False)
            )
            (self.folder / word).write_text(dump(_without(data, own)))


def _without(node, names):
    def stays(it):
        named = isinstance(it, dict) and (it.get("callback") or it.get("_target_"))
        return str(named).rpartition(".")[2] not in names

    if isinstance(node, dict):
        return {key: _without(it, names) for key, it in node.items() if stays(it)}
    return [_without(it, names) for it in node if stays(it)] if isinstance(node, list) else node


def names_of_cases(holds):
    specs = {it.parent: json.loads(it.read_text()) for it in sorted(CASES.rglob("case.json"))}
    return [it.relative_to(CASES).as_posix() for it, spec in specs.items() if holds(spec["steps"])]


FIT_CASES = names_of_cases(lambda steps: steps[0].startswith("fit"))


def python_of(folder):
    return "\n".join(it.read_text() for it in Path(folder).rglob("*.py"))
