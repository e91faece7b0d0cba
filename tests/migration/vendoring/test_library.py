"""Every served name of a release is vendored at once, and held against Catalyst's own traces.

ALL_CASES=1 adds earlier releases that have tables.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from bridge import releases
from bridge.migration.code import tidy
from bridge.migration.vendoring import added_requirements, remaining_uses, vendor
from bridge.releases import serving
from bridge.releases.names import Provided, table_of
from tests.parity import parity

LATEST = ["19.11.1", "20.12", "21.12", "22.4"]
EARLIER = ["19.9.4", "19.12.2", "20.3.3", "20.7", "20.11", "21.3", "21.9"]
RELEASES = LATEST + EARLIER * bool(os.environ.get("ALL_CASES"))
NEED_NO_RUNNER = re.compile(r"contrib|contrib_drift|data|data_drift|files|metrics|utils|metric_f.*")

HELPERS = [
    "load_checkpoint",
    "load_config",
    "load_ordered_yaml",
    "merge_dicts",
    "pack_checkpoint",
    "process_model_params",
    "save_checkpoint",
    "save_config",
    "set_global_seed",
    "unpack_checkpoint",
]
"""Those of the `core` names that are library code."""

STAY = [
    "DEFAULT_SETTINGS",
    "SETTINGS",
    "Settings",
    "default_settings",
    "settings",
    "LOADER_INFER_PREFIX",
    "LOADER_TRAIN_PREFIX",
    "LOADER_VALID_PREFIX",
    "STAGE_INFER_PREFIX",
    "STAGE_TRAIN_PREFIX",
    "STAGE_VALID_PREFIX",
    "quantize_model_from_checkpoint",
    "trace_model_from_checkpoint",
    "trace_model_from_runner",
    "trace_model_from_state",
]
"""Catalyst's settings, and what builds a runner from a log folder."""


def library_names(release):
    """By module, where each name of library code leads: to a path, or to another module."""
    table, modules = table_of(release.generation), {}
    for module in table.modules:
        names = modules[module] = {}
        for library in table.starred(module):
            public = serving.names_in(release.generation, module)
            starred = vars(sys.modules.get(library) or __import__(library, fromlist=["_"]))
            names |= {name: f"{library}.{name}" for name in public if name in starred}
        for name, origin in table.names(module).items():
            entry = table.serve(origin, release) if origin.name else None
            if entry is None:
                names[name] = f"{origin.module}:"
            elif isinstance(entry, Provided) and not entry.module.startswith("bridge"):
                names[name] = f"{entry.module}.{entry.attribute}"
            elif isinstance(entry, Provided) and is_library_code(release, entry, origin):
                names[name] = f"{module}.{name}"
    return modules


def is_library_code(release, entry, origin):
    """Without the conversions for albumentations, which is not installed."""
    bases = getattr(serving.resolve(release, origin), "__mro__", ())
    is_left_out = any(base.__name__.endswith(("Callback", "_Conversion")) for base in bases)
    is_of_kind = entry.area in ("contrib", "data", "metrics", "utils") or origin.name in HELPERS
    return is_of_kind and not is_left_out


@pytest.fixture(scope="module", params=RELEASES)
def vendored(request, tmp_path_factory):
    release, folder = releases.find(request.param), tmp_path_factory.mktemp("vendored")
    modules = library_names(release)
    paths = sorted({path for names in modules.values() for path in names.values()})
    paths = [path for path in paths if path.startswith("catalyst") and ":" not in path]
    files = vendor({"paths.yaml": "\n".join(f"- {p}" for p in paths).encode()}, release, "lit")
    lines = files["paths.yaml"].decode().split("\n")
    homes = {path: line[2:] for path, line in zip(paths, lines, strict=True)}
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    served = {
        module: {
            name: homes.get(path, path) for name, path in names.items() if homes.get(path) != path
        }
        for module, names in modules.items()
    }
    (folder / "homes.yaml").write_text(json.dumps(served, indent=0))
    return request.param, folder, files


def test_all_but_a_few_names_are_vendored(vendored):
    name, _, files = vendored

    left = {use.name.rpartition(".")[2] for use in remaining_uses(files, releases.find(name))}

    assert left <= set(STAY)
    assert {"numpy", "pandas", "torch"} <= set(added_requirements(files))


def test_nothing_of_bridges_machinery_comes_along(vendored):
    _, folder, files = vendored
    code = b"".join(content for name, content in files.items() if name.endswith(".py")).decode()
    machinery = (
        r"bridge\.\w|notify\(|quirks|_state_keys|Poolable|_totalled|UsageError|\bfix=|_global_\d"
    )

    assert re.findall(machinery, code) == []
    tidy(folder, [])
    command = [sys.executable, "-m", "ruff", "check", "--no-cache", "--output-format=concise"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert "per-file-ignores" not in (folder / "ruff.toml").read_text()


def test_the_copies_give_catalysts_numbers_without_bridge(vendored, python):
    name, folder, _ = vendored
    modules = [f"lit.{file.stem}" for file in (folder / "lit").glob("[a-z]*.py")]
    compared = 0
    for case in sorted((parity.HERE / "cases" / name).glob("table_*")):
        steps = json.loads((case / "case.json").read_text())["steps"]
        table = steps[0].split()[-1].replace("metrics_by_release", "metric_functions_by_release")
        if not NEED_NO_RUNNER.fullmatch(table.removeprefix("tables.")):
            continue
        trace = folder / f"{case.name}.jsonl"
        script = Path(__file__).with_name("served_from_copies.py")
        env = os.environ | {"PYTHONPATH": str(parity.HERE / "support"), "PARITY_TRACE": str(trace)}

        done = python.run([sys.executable, script, name, *modules, table], folder, env)

        assert done.returncode == 0, f"{case.name}: {done.stderr[-1500:]}"
        want, got = (
            [json.loads(line) for line in file.read_text().splitlines()]
            for file in (case / "expected.jsonl", trace)
        )
        is_whole = len(steps) == 1 and table in steps[0] and "needs bridge" not in done.stdout
        assert parity.difference(want if is_whole else want[: len(got)], got, case.name) is None
        compared += len(got)
    assert compared > 20
