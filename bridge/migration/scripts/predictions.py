"""The rules that need no observation: `predict_loader`, and engines that only name a device."""

import inspect
from typing import Any

import libcst as cst

from bridge.migration.draft import LEAVE_OUT, NotPlainError
from bridge.migration.rendering import render
from bridge.migration.scripts.files import File, called_name
from bridge.releases import Release

_DEVICES = {"CPUEngine": '"cpu"', "GPUEngine": '"cuda"', "DeviceEngine": "None"}
_DEVICES["get_available_engine"] = "None"
_KEPT = ("loader", "model", "resume", "seed", "initial_seed", "engine", "cpu")
_DROPPED = ("verbose", "fp16", "amp", "apex")
_TIGHT = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


def name_devices(file: File) -> None:
    for call in file.source.find(cst.Call):
        name = called_name(call)
        if name in _DEVICES and file.catalysts(call.func):
            if not call.args:
                file.edits.replace(call, _DEVICES[name])
            elif name == "DeviceEngine" and not call.args[0].star:
                file.edits.change(call, lambda new: new.args[0].value)


def rewrite_predictions(file: File, method: Any, package: str) -> None:
    """`method` is the release's `predict_loader`."""
    parameters = list(inspect.signature(method).parameters)[1:]
    for call in file.source.find(cst.Call):
        if called_name(call) != "predict_loader" or not isinstance(call.func, cst.Attribute):
            continue
        if _is_users_method(file, call.func.value):
            continue
        names = [
            one.keyword.value if one.keyword else one.star or parameters[index]
            for index, one in enumerate(call.args)
        ]
        for name in set(names).difference(_KEPT, _DROPPED):
            raise NotPlainError(f"`{name}` in `predict_loader`", file.place(call), LEAVE_OUT)
        function = cst.Name(file.imported(f"{package}.predicting.predict_loader"))
        file.edits.change(call, _as_function(function, names))


def _is_users_method(file: File, receiver: Any) -> bool:
    """Left as it is, a call that was Catalyst's after all fails, and does not predict otherwise."""
    made = file.only_value(receiver)
    is_stock = isinstance(made, cst.Call) and file.catalysts(made.func)
    sources = file.project.sources.values()
    return not is_stock and any("def predict_loader(" in source.text for source in sources)


def _as_function(function: cst.Name, names: list[str]) -> Any:
    def rewrite(call: Any) -> cst.Call:
        space = call.whitespace_before_args
        is_broken = isinstance(space, cst.ParenthesizedWhitespace)
        comma = cst.Comma(whitespace_after=space if is_broken else cst.SimpleWhitespace(" "))
        kept = [
            one.with_changes(keyword=cst.Name(name.removeprefix("initial_")), equal=_TIGHT)
            for name, one in zip(names, call.args, strict=True)
            if name in _KEPT
        ]
        if kept:
            last = call.args[-1]
            ending = {"comma": last.comma, "whitespace_after_arg": last.whitespace_after_arg}
            kept[-1] = kept[-1].with_changes(**ending)
        return call.with_changes(func=function, args=[cst.Arg(call.func.value, comma=comma), *kept])

    return rewrite


def predicting_source(release: Release) -> str:
    """`predicting.py`, which seeds and counts epochs as this release did."""
    quirks, is_first = release.quirks, release.generation == 19
    values = {
        "collects": is_first or getattr(quirks, "predict_loader_collects", False),
        "forgets_epochs": getattr(quirks, "predict_loader_resets_runner", False),
        "resume_sets_epochs": is_first and not quirks.resumes_inside_stage,
        "reseeds": not is_first or quirks.reseeds,
        "first_seed": 42 + (quirks.epoch_seed_offset if is_first else 2),
        "epochs_of_a_run": 1 + getattr(quirks, "epochs_skipped_between_stages", 0),
        "has_engines": release.generation > 20,
    }
    return render("predicting.py.jinja", values)
