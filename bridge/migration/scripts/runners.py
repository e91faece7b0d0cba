"""What becomes of a runner: nothing, its module, or an object of the adapter's."""

import inspect
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import libcst as cst
from libcst.matchers import Name, findall

from bridge.migration.generating import Call
from bridge.migration.generating.rewritten import OwnStep, UnfitError
from bridge.migration.observing.usage import Usage, Write
from bridge.migration.scripts.files import File, called_name
from bridge.migration.scripts.running import STARTING
from bridge.migration.scripts.sites import Site

_OF_A_MODULE = ("model", "device", "predict_batch", "predict_loader")
_REWRITTEN = (*STARTING, "predict_loader")


@dataclass(frozen=True)
class Owner:
    """What holds the model between a script's calls."""

    text: str | None
    """None if nothing asks for it afterwards."""
    is_kept: bool
    """It is a runner. Otherwise it is the module that `train` makes."""
    device: str | None = None
    counts_on: bool = True
    """A later call may go on from its count of epochs."""
    predicts: bool = False
    """The module stands in for the runner's `predict_batch`."""
    made: tuple[str, ...] = ()
    """The user's class and its own arguments, where that has become the module."""

    def making(self, path: str, arguments: dict[str, Any], source: Callable[[Any], str]) -> str:
        """The expression that makes the module, of the user's class or that at `path`."""
        if not self.made:
            return source(Call(path, arguments))
        given = (f"{name}={source(value)}" for name, value in arguments.items())
        return f"{self.made[0]}({', '.join([*self.made[1:], *given])})"


class Runners:
    def __init__(self, sites: Iterable[Site], counts_epochs: bool) -> None:
        self._sites = {site.call: site for site in sites}
        self._counts_epochs = counts_epochs
        self._owners: dict[Site, Owner] = {}
        self._dissolved: set[cst.CSTNode] = set()
        for site in self._sites.values():
            if site not in self._owners and not self._dissolve(site):
                if step := _own_step(site):
                    raise UnfitError(
                        "the script does more with it than train and predict", step.kind
                    )
                self._owners[site] = self._kept(site)

    def owner(self, site: Site) -> Owner:
        return self._owners[site]

    def _kept(self, site: Site) -> Owner:
        file, receiver, statement = site.file, site.receiver, site.statement
        if file.has_calls(receiver):
            is_named = isinstance(statement, cst.Assign) and statement.value is site.call
            target = statement.targets[0].target if is_named and site.method == "run" else None
            name = target.value if isinstance(target, cst.Name) else ""
            text = site.variable(receiver, "runner", name)
        else:
            text = file.inline(receiver)
        recipe = site.observed[0].recipe
        made = file.construction(receiver, recipe.runner)
        own = recipe.own_runner.methods.get("__init__") if recipe.own_runner else None
        words = f"{file.source.code(made)} {own and inspect.getsource(own)}" if made else "device"
        by_position = made and not own and sum(not one.keyword for one in made.args) > 1
        may_have_device = by_position or re.search(r"device|engine|\*\*", words)
        return Owner(text, True, f"{text}.given_device" if may_have_device else None)

    # A `SupervisedRunner` that only trains and predicts

    def _dissolve(self, site: Site) -> bool:
        if not isinstance(site.receiver, cst.Name):
            if found := self._trains_plainly(site) and self._device_of(site, site.receiver):
                self._owners[site] = replace(found, text=None)
            return bool(found)
        file, name = site.file, site.receiver
        statements = [file.assigning(one) for one in file.assignments(name)]
        references = file.references(name)
        if not all(statements):
            return False
        steps = sorted([*filter(None, statements), *references], key=file.source.start)
        devices = self._follow(site, steps, is_made_once=len(statements) == 1)
        if devices is None:
            return False
        wish = "module" if name.value == "runner" else f"{name.value}_module"
        module = file.new_name(wish, name.value)
        uses = {file.source.parents[one].attr.value for one in references}
        counts_on = bool(uses & {"infer", "predict_loader"})
        predicts = counts_on or "predict_batch" in uses
        if (step := _own_step(site)) and (uses & {"infer"} or (predicts and not step.predicts)):
            return False
        for other, owner in devices.items():
            self._owners[other] = replace(
                owner, text=module, counts_on=counts_on, predicts=predicts
            )
        file.edits.remove(*filter(None, statements))
        for reference in references:
            file.edits.replace(reference, module)
        self._dissolved.update(references)
        return True

    def _follow(self, site: Site, steps: list[Any], is_made_once: bool) -> dict[Site, Owner] | None:
        """How each call's is made, if each use surely comes after a `train` of a new runner."""
        file, devices, own = site.file, dict[Site, Owner](), _own_step(site)
        is_made_once = is_made_once and not (own and (own.remembers or own.takes_arguments))
        made = trained = device = None
        for step in steps:
            if isinstance(step, cst.Assign):
                if (made and not trained) or not (device := self._device_of(site, step.value)):
                    return None
                made, trained = step, None
                continue
            attribute = file.source.parents[step]
            if not (made and device and isinstance(attribute, cst.Attribute)):
                return None
            other = self._sites.get(file.source.parents[attribute])
            if other and other.method == "train":
                may_repeat = is_made_once and not self._counts_epochs
                is_sure = file.always_precedes(made, step, once=not may_repeat)
                if not (is_sure and self._trains_plainly(other)) or (trained and not may_repeat):
                    return None
                if own and not _means_the_same(file, made, step):
                    return None
                trained = other.statement
            elif not (trained and file.always_precedes(trained, step)) or not (
                attribute.attr.value in _OF_A_MODULE or (other and other.method != "run")
            ):
                return None
            devices |= {other: device} if other else {}
        return devices if trained else None

    @staticmethod
    def _trains_plainly(site: Site) -> bool:
        calls = (one.call for one in site.observed)
        has_model = all(call.args or call.kwargs.get("model") is not None for call in calls)
        return site.method == "train" and has_model

    @staticmethod
    def _device_of(site: Site, node: Any) -> Owner | None:
        """None unless it makes a runner that is dissolved, of constants and perhaps a device."""
        file, recipe, own = site.file, site.observed[0].recipe, _own_step(site)
        if not isinstance(node, cst.Call):
            return None
        is_stock = file.catalysts(node.func) is type(recipe.runner) and recipe.plan.forward
        name = own.kind.__name__ if own else "SupervisedRunner"
        if not (own or is_stock) or called_name(node) != name:
            return None
        made = (file.inline(node.func),) if own else ()
        if own and own.takes_arguments:
            if any(one.star or file.has_calls(one.value) for one in node.args):
                return None
            named = (f"{one.keyword.value}=" if one.keyword else "" for one in node.args)
            values = (file.inline(one.value) for one in node.args)
            return Owner(None, False, made=(*made, *map(str.__add__, named, values)))
        device = None
        for argument in node.args:
            keyword, value = argument.keyword and argument.keyword.value, argument.value
            if keyword == "device" and _is_steady_device(file, value):
                device = file.inline(value)
            elif not (keyword and file.is_literal(value)):
                return None
        return Owner(None, False, device, made=made)

    # The others

    def is_runner(self, file: File, node: Any) -> bool:
        """By its name, or since it has been seen to train."""
        if not isinstance(node, cst.Name | cst.Attribute) or node in self._dissolved:
            return False
        text = file.source.code(node)
        is_named = re.search(r"(^|[._])runner(_?\d+)?$", text) and not file.catalysts(node)
        is_module = file.project.meaning(file.source, node) and not _is_variable(file, node)
        known = (owner.text for owner in self._owners.values() if owner.is_kept)
        return text in known or bool(is_named and not is_module)

    def usage_outside(self, files: Iterable[File]) -> Usage:
        """What the script does with its runners, apart from their own methods and callbacks."""
        usage = Usage()
        for file in files:
            for node in file.source.find(cst.Attribute):
                if self.is_runner(file, node.value) and not is_in_event(file, node):
                    _note(usage, file, node)
        return usage

    def unreached(self, file: File) -> Collection[cst.Call]:
        """The calls that may start a run, and that the script did not make."""
        return [
            call
            for call in file.source.find(cst.Call)
            if isinstance(call.func, cst.Attribute) and call not in self._sites
            if called_name(call) in (*STARTING, "run_experiment")
            if self.is_runner(file, call.func.value)
            or any(one.keyword and one.keyword.value == "loaders" for one in call.args)
            or called_name(call) == "evaluate_loader"
            or (isinstance(made := call.func.value, cst.Call) and "Runner" in called_name(made))
        ]


def _own_step(site: Site) -> OwnStep | None:
    return next((step for _, step in site.observed[0].recipe.described(OwnStep)), None)


def _means_the_same(file: File, made: cst.Assign, later: cst.CSTNode) -> bool:
    """Whether the runner's arguments are still what they were: nothing in between may set them."""
    source, call = file.source, cst.ensure_type(made.value, cst.Call)
    read = {source.code(name) for one in call.args for name in findall(one.value, Name())}
    names = (name for name in source.find(cst.Name) if name.value in read)
    between = (
        name for name in names if source.end(made) < source.start(name) < source.start(later)
    )
    setting = (cst.AssignTarget, cst.AugAssign, cst.AnnAssign, cst.AsName, cst.Del, cst.NamedExpr)
    return not any(
        source.enclosing(name, *setting) or isinstance(source.statement_of(name), cst.For)
        for name in between
    )


def _is_steady_device(file: File, node: Any) -> bool:
    """Whether the expression means the same at the later `train` call."""
    if isinstance(node, cst.Call):
        is_lookup = called_name(node) in ("device", "get_device")
        return is_lookup and all(_is_steady_device(file, one.value) for one in node.args)
    while isinstance(node, cst.Attribute):
        node = node.value
    return file.is_literal(node) or (
        isinstance(node, cst.Name) and len(file.assignments(node)) == 1
    )


def _is_variable(file: File, node: Any) -> bool:
    return isinstance(node, cst.Name) and any(map(file.assigning, file.assignments(node)))


def is_in_event(file: File, node: cst.Attribute) -> bool:
    """There the runner is a method's parameter, whose uses are read with its class."""
    function = file.source.enclosing(node, cst.FunctionDef)
    is_method = function and file.source.enclosing(function, cst.ClassDef)
    name = file.source.code(node.value)
    return bool(is_method) and any(one.name.value == name for one in function.params.params)


def _note(usage: Usage, file: File, node: Any) -> None:
    names, parents = [node.attr.value], file.source.parents
    while isinstance(parents[node], cst.Attribute) and parents[node].value is node:
        node = parents[node]
        names.append(node.attr.value)
    usage.names.update(names)
    if isinstance(parents[node], cst.Assign):  # whatever the file reads may be read of this
        attributes = (one.attr.value for one in file.source.find(cst.Attribute))
        usage.of_self.update(dict.fromkeys(attributes, ""))
    if isinstance(parents[node], cst.Subscript):
        key = getattr(parents[node].slice[0].slice, "value", None)
        usage.texts.update([str(key.evaluated_value)] if isinstance(key, cst.SimpleString) else [])
    names = names[names[0] == "state" :][:2]
    if not names or names[0] in (*_REWRITTEN, "callbacks"):
        return
    if isinstance(parents[node], cst.AssignTarget) and names[0] != "model":
        usage.writes.append(Write(".".join(names), file.place(node), "", False))
    else:
        for count in range(len(names)):
            usage.reads.setdefault(".".join(names[: count + 1]), file.place(node))
