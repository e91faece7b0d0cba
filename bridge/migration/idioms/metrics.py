"""A callback that starts, collects and sums up a loader becomes a `torchmetrics.Metric`."""

import ast
import re
from functools import partial
from typing import Any

import libcst as cst

from bridge.migration.generating import Writer
from bridge.migration.generating.rewritten import Rewritten, UnfitError
from bridge.migration.generating.writer import item
from bridge.migration.idioms import callbacks, effects, state, syntax
from bridge.migration.idioms.reading import OwnClass, Rewrite
from bridge.migration.observing.recipe import Listener
from bridge.migration.rendering import literal
from bridge.migration.templates.collecting import LoaderMetric

EVENTS = ("on_loader_start", "on_batch_end", "on_loader_end")
_OF_LOADER = ("loader_name", "is_train_loader")
_ZERO = re.compile(r"0|0\.0|(np|numpy|torch)\.zeros\(.*\)")
_Argument = tuple[str, str | None]
"""The batch or the output, and a key of it."""


def rewrite(own: OwnClass) -> Rewrite:
    methods = callbacks.working_methods(own, "super().__init__()")
    own.check_overrides([*EVENTS, *own.methods.keys() - methods.keys()])
    resetting = _resetting(methods)
    states = _states(methods[resetting])
    _check_states(methods, states, resetting)
    _check_names(own, resetting)
    effects.check_keeps_to_itself(own, states)
    effects.check_leaves_gradients(own)
    if any(use.comes_after() or use.precedes_loss() for use in own.uses):
        effects.check_leaves_tensors(own)

    start = _localized(own, methods["on_loader_start"], {})
    methods["on_loader_start"] = syntax.with_signature(start, "reset", ())
    methods["on_batch_end"], arguments = _update(own, methods["on_batch_end"])
    ending = _localized(own, methods["on_loader_end"], {"loader_metrics": "loader_metrics"})
    methods["on_loader_end"] = _compute(ending)
    if resetting == "reset":
        del methods["on_loader_start"]
    own.check_stands_alone(methods.values(), _OF_LOADER)
    name = "reset" if resetting == "reset" else "on_loader_start"
    body = [*syntax.statements("super().reset()"), *syntax.split_docstring(methods[name])[1]]
    methods[name] = syntax.with_body(methods[name], body)

    listed = f"states = ({', '.join(map(literal, states))}{',' * (len(states) == 1)})"
    node = own.rebuilt("LoaderMetric", methods.values(), listed)
    imports = [f"from {own.package}.collecting import LoaderMetric"]
    result = Rewrite("A `torchmetrics.Metric`", node, imports, private=[*states, *EVENTS])
    for index, use in enumerate(own.uses):
        names, read = state.metric_names(ending, "loader_metrics", use.own.instance)
        if not set(read) <= set(names):
            raise UnfitError("it reads the metrics of other parts")
        if use.listener and use.listener.gates:
            raise UnfitError("it is under control flow")
        write = partial(_write, arguments, names)
        result.descriptions[index] = Rewritten(kind=own.kind, write=write, gives=tuple(names))
    return result


def _resetting(methods: dict[str, Any]) -> str:
    """The method that sets the states: the start event, or the only one that it calls."""
    body = [syntax.text_of(one) for one in syntax.split_docstring(methods["on_loader_start"])[1]]
    called = re.fullmatch(r"self\.(\w+)\(\)", "\n".join(body))
    return called[1] if called and called[1] in methods else "on_loader_start"


def _states(function: Any) -> dict[str, bool]:
    """Whether each is a list. The others are sums."""
    states = {}
    for line in syntax.split_docstring(function)[1]:
        if not isinstance(statement := syntax.tree_of(line), ast.Assign):
            raise UnfitError("its start of a loader does more than set its states")
        [target, *more], value = statement.targets, statement.value
        pairs = [(one, value) for one in (target, *more)]
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and not more:
            pairs = list(zip(target.elts, value.elts, strict=False))
        for name, start in (map(ast.unparse, pair) for pair in pairs):
            is_list = start in ("[]", "list()") and not more
            if not (re.fullmatch(r"self\.\w+", name) and (is_list or _ZERO.fullmatch(start))):
                raise UnfitError(f"`{name}` starts as neither an empty list nor zero")
            states[name.removeprefix("self.")] = is_list
    return states


def _check_states(methods: dict[str, Any], states: dict[str, bool], resetting: str) -> None:
    """Only what grows by each batch, whatever came before, can be gathered across ranks."""
    for name, method in methods.items():
        tree = syntax.tree_of(method)
        parents = syntax.parents_in(tree)
        for node in syntax.attributes_of(tree):
            if node.attr == resetting and name == "on_batch_end":
                raise UnfitError("it starts anew within a loader")
            if node.attr not in states or name in ("__init__", resetting, "on_loader_end"):
                continue
            parent, is_list = parents[node], states[node.attr]
            if isinstance(parent, ast.Subscript) and not is_list:
                node, parent = parent, parents[parent]  # type: ignore[assignment]
            adds = isinstance(parent, ast.AugAssign) and isinstance(parent.op, ast.Add)
            appends = is_list and getattr(parent, "attr", "") in ("append", "extend")
            if name != "on_batch_end" or not (appends or (adds and parent.target is node)):
                raise UnfitError(f"`{name}` does more with a state than add to it")


def _check_names(own: OwnClass, resetting: str) -> None:
    class Bare(LoaderMetric):
        def update(self) -> None: ...
        def compute(self) -> None: ...

    for name in sorted(own.attributes - {"__init__", resetting}):
        if hasattr(Bare(), name):
            raise UnfitError(f"a `Metric` has a `{name}` of its own")
    if resetting != "reset" and hasattr(Bare(), resetting):
        raise UnfitError(f"a `Metric` has a `{resetting}` of its own")


def _localized(own: OwnClass, function: Any, names: dict[str, str]) -> Any:
    root, codes = state.state_of(function), {part: f"self.{part}" for part in _OF_LOADER} | names
    for name in set(names.values()) & syntax.names_in(syntax.tree_of(function)):
        raise UnfitError(f"it has a variable `{name}`")
    spelled = state.spellings(own.layout, root, codes)
    state.parts_used(function, spelled)
    function = syntax.substituted(function, {text: codes[spelled[text]] for text in spelled})
    state.check_is_gone(function, root)
    return function


def _update(own: OwnClass, function: Any) -> tuple[Any, list[_Argument]]:
    spelled = state.spellings(own.layout, state.state_of(function), ("output", "batch"))
    used, arguments = state.parts_used(function, spelled), dict[str, _Argument]()
    if items := _items(syntax.tree_of(function), spelled):
        function = syntax.substituted(function, {text: key for text, (_, key) in items.items()})
        arguments = {key: (part, key) for part, key in items.values()}
        function = _localized(own, syntax.without_idle_assignments(function), {})
    else:
        names = {part: state.parameter_for(part, function) for part in sorted(used, reverse=True)}
        arguments = {name: (part, None) for part, name in names.items()}
        function = _localized(own, function, names)
    return syntax.with_signature(function, "update", list(arguments)), list(arguments.values())


def _items(tree: Any, spelled: dict[str, str]) -> dict[str, tuple[str, str]]:
    """The entries that it takes from the batch and the output, if each can be a parameter."""
    parents, items = syntax.parents_in(tree), {}
    if any(isinstance(node, ast.If | ast.IfExp | ast.Try | ast.BoolOp) for node in parents):
        return {}  # it may not take an entry from every batch
    for line in tree.body:
        for node in (one for one in ast.walk(line) if ast.unparse(one) in spelled):
            entry = parents[node]
            key = getattr(getattr(entry, "slice", None), "value", None)
            if not (isinstance(key, str) and callbacks.is_name(key)):
                return {}
            text = ast.unparse(entry)
            later = ast.Module(tree.body[tree.body.index(line) + 1 :], [])
            earlier = ast.Module(tree.body[: tree.body.index(line)], [])
            names_itself = (
                isinstance(line, ast.Assign)
                and key in syntax.names_in(line.targets[0])
                and key not in syntax.names_in(line.value) | syntax.names_in(earlier)
                and text not in ast.unparse(later)
            )
            is_free = key not in syntax.names_in(tree) or names_itself
            if not (is_free and isinstance(entry.ctx, ast.Load)):
                return {}
            items[text] = spelled[ast.unparse(node)], key
    return items if len({key for _, key in items.values()}) == len(items) else {}


def _compute(function: Any) -> Any:
    """It returns what it wrote to the loader's metrics."""
    tree, body = syntax.tree_of(function), syntax.split_docstring(function)[1]
    nodes = list(ast.walk(tree))[1:]
    returns = [node for node in nodes if isinstance(node, ast.Return)]
    if any(one.value for one in returns):
        raise UnfitError("`on_loader_end` returns a value")
    mentions = sum(getattr(node, "id", "") == "loader_metrics" for node in nodes)
    function, last = syntax.with_signature(function, "compute", ()), body[-1]
    is_one = mentions == 1 and not returns and syntax.text_of(last).startswith("loader_metrics[")
    if is_one and isinstance(setting := last.body[0], cst.Assign):
        key: Any = setting.targets[0].target
        scores = cst.Dict([cst.DictElement(key.slice[0].slice.value, setting.value)])
        return syntax.with_body(
            function, [*body[:-1], last.with_changes(body=[cst.Return(scores)])]
        )
    opening, ending = syntax.statements("loader_metrics = {}", "return loader_metrics")
    function = syntax.with_body(function, [opening, *body, ending])
    return syntax.replaced(function, cst.Return, lambda old, new: ending.body[0])


def _write(
    arguments: list[_Argument], names: list[str], writer: Writer, listener: Listener
) -> None:
    held = callbacks.hold(writer, listener, "ByLoader({})")
    sources = {"batch": writer.input, "output": writer.output}
    given = ", ".join(item(sources[part], key) for part, key in arguments)
    writer.known += names
    writer.add("batch_end", f"{held}[loader].update({given})")
    if writer.form.has_events:
        scores = f"{held}.finish_loader(loader)"
        writer.add("loader_end", f"{writer.run}.loader_metrics.update({scores})")
        return
    only_trains = all(writer.recipe.plan.loaders.values())
    for name in ("validation", "test", *["train"] * only_trains):
        logging = f"self.log_dict({held}.finish(self.device), sync_dist=True)"
        writer.methods[f"on_{name}_epoch_end(self)"].append(logging)
