"""The GPUs that a project names, and whether this machine has them."""

import ast
import collections
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bridge.checking import probe
from bridge.checking.findings import Finding, Place
from bridge.checking.installed import Installed
from bridge.checking.sources import Source, last_name
from bridge.config.config import Config
from bridge.config.sections import Section

_CUDA = re.compile(r"cuda(?::(\d{1,4}))?")


class NamedDevice(NamedTuple):
    name: str
    place: Place
    is_certain: bool


def devices_in_config(config: Config) -> Iterator[NamedDevice]:
    """The engines of 21.x and 22.x fall back on the CPU; the earlier runners do not."""
    runner = Section.at(config, ("runner_params",))
    if _CUDA.fullmatch(name := str(runner.data.get("device"))):
        yield NamedDevice(name, Place.parse(runner.where("device")), True)


def devices_in_code(source: Source) -> Iterator[NamedDevice]:
    """Without those that the code chooses under a condition."""
    for node, name in _named_in(source):
        is_chosen = source.is_conditional(node) or source.expects_absence(node)
        if _CUDA.fullmatch(name) and not is_chosen:
            is_certain = source.always_runs(node) and "is_available" not in source.words
            is_certain &= not isinstance(node, ast.keyword)
            yield NamedDevice(name, source.place(node), is_certain)


def _named_in(source: Source) -> Iterator[tuple[ast.AST, str]]:
    stores = (node for node in source.nodes if isinstance(getattr(node, "ctx", 0), ast.Store))
    assignments = collections.Counter(map(last_name, stores))
    constants = {}
    for node in source.nodes:
        if isinstance(node, ast.Assign) and assignments[name := last_name(node.targets[0])] == 1:
            constants[name] = "" if source.is_conditional(node) else _text(source, node.value)
    for call in source.calls:
        called = last_name(call.func)
        if called == "cuda" and isinstance(call.func, ast.Attribute):
            yield call, "cuda"
        given = [key.value for key in call.keywords if key.arg in ("device", "map_location")]
        if source.resolve(call.func) in ("torch.cuda.set_device", "torch.cuda.get_device_name"):
            index = "".join(_text(source, value) for value in call.args[:1])
            yield call, f"cuda:{index}" if index.isdigit() else index or "cuda"
        elif called == "set_default_tensor_type" and "torch.cuda." in ast.unparse(call):
            yield call, "cuda"
        elif called == "add_argument":  # the command line may name another
            defaults = (key for key in call.keywords if key.arg == "default")
            yield from ((key, _text(source, key.value)) for key in defaults)
        elif called == "set_default_device":
            given += call.args[:1]
        given += call.args[:1] if called == "to" else []
        for value in given if not called.endswith("Engine") else ():
            is_variable = isinstance(value, ast.Name)
            yield call, constants.get(last_name(value), "") if is_variable else _text(source, value)


def _text(source: Source, node: ast.expr) -> str:
    if isinstance(node, ast.Call) and source.resolve(node.func) == "torch.device" and node.args:
        node = node.args[0]
    return str(node.value) if isinstance(node, ast.Constant) else ""


def check_devices(devices: Sequence[NamedDevice], installed: Installed) -> Iterator[Finding]:
    count = _count_gpus(installed) if devices else None
    reported = set()
    for name, place, is_certain in sorted(devices, key=lambda device: not device.is_certain):
        index = int(name.partition(":")[2] or 0)
        if count is not None and index >= count and (place.file, name) not in reported:
            reported.add((place.file, name))
            cause = f"this needs `{name}`, and PyTorch sees {count or 'no'} CUDA GPU here"
            fix = f"write `{'cuda' if count else 'cpu'}`, or check on the machine that will train"
            yield Finding(place, "error" if is_certain else "warning", "device", cause, fix)


def _count_gpus(installed: Installed) -> int | None:
    torch = installed.top_level("torch")
    version = torch and torch.with_name("version.py")
    text = version.read_text(encoding="utf-8") if version and version.is_file() else ""
    is_for_cpus = len(re.findall(r"^(?:cuda|hip)\b.*= None$", text, re.MULTILINE)) == 2
    if is_for_cpus or os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return 0
    return probe.ask([(probe.GPUS, 1)], installed.search_path)[0].get("found")
