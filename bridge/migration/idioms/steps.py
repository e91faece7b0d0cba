"""A runner becomes the LightningModule: `handle_batch` its `step`, and `predict_batch` its own."""

import ast
import inspect
import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import libcst as cst
import torch
from lightning.pytorch import LightningModule

from bridge.base.introspection import is_ours
from bridge.descriptions.batches import BatchTransform
from bridge.descriptions.optimization import Optimization
from bridge.migration.generating import Writer
from bridge.migration.generating.form import only_calls_base, stands_alone
from bridge.migration.generating.rewritten import ANY_ENDING, OWN_BODY, OwnStep, UnfitError
from bridge.migration.idioms import effects, meters, optimization, state, syntax
from bridge.migration.idioms.reading import OwnClass, Rewrite
from bridge.migration.observing.recipe import Listener, Own, Recipe
from bridge.migration.observing.usage import usage_of
from bridge.migration.rendering import literal

_OF_DATA = ("get_datasets", "get_transforms")
_PER_BATCH = ("batch", "input", "output", "batch_in", "batch_out", "batch_metrics")
_OF_MODULE = {"model": "self.model", "criterion": "self.criterion", "device": "self.device"}
_OF_STEP = {
    **{name: name for name in ("batch", "output", "batch_metrics", "batch_size")},
    "is_train_loader": "self.trainer.training",
    "loader_name": "loader",
    "epoch": "(self.current_epoch + 1)",
}
_OFFERED = ("model", "criterion", "device", "trainer", "current_epoch")
_BY_HAND = ("manual_backward", "optimizers", "lr_schedulers")


@dataclass
class StepRewrite(Rewrite):
    """`node` lacks what is generated, and the method whose statements go into `step`."""

    handler: Any = None
    optimization: Optimization | None = None


def rewrite(own: OwnClass) -> StepRewrite:
    name, averaged = own.layout.batch_method, meters.Meters(own)
    keys = _keys(own)
    name = "forward" if keys and name not in own.methods and "handle" in name else name
    if name not in own.methods:
        raise UnfitError(f"it has no `{own.layout.batch_method}` of its own")
    of_data = _OF_DATA * (not own.is_script)
    own.check_overrides([name, "forward", "predict_batch", *meters.HOOKS, *of_data])
    attributes = _own_attributes(own, averaged.attribute)
    effects.check_leaves_gradients(own, but_in=[name] * name.endswith("handle_batch"))
    if averaged.names and not name.endswith("handle_batch"):
        raise UnfitError("it has meters, and no `handle_batch`")
    methods = {key: one for key, one in own.methods.items() if key not in meters.HOOKS}
    _settle_constructor(own, methods)
    result = StepRewrite("The LightningModule", None)
    if name.endswith("handle_batch"):
        description = _take_handler(own, methods.pop(name), averaged, keys, result)
    else:
        description = _forward(own, name)
    for key, method in methods.items():
        if key not in _OF_DATA:
            methods[key] = _localized(own, method, _OF_MODULE, keys)
    checked = [*methods.values(), *filter(None, [result.handler])]
    own.check_stands_alone(checked, [*_OFFERED, *_BY_HAND])
    gone = own.methods.keys() - methods.keys() | own.own.usage.set_on_self.keys() - attributes
    for method in checked:
        for node in syntax.attributes_of(syntax.tree_of(method)):
            if node.attr in gone:
                raise UnfitError(f"`{method.name.value}` uses `{node.attr}`")
    predicts = "predict_batch" in methods and name != "predict_batch"
    if predicts:
        description = replace(description, prediction=("return self.predict_batch(batch)",))
    is_called = own.is_script or "predict_batch" in own.own.usage.of_self
    if predicts and not is_called and len(syntax.parameters_of(methods["predict_batch"])) == 1:
        renamed = methods["predict_batch"].with_changes(name=cst.Name("predict_step"))
        methods["predict_batch"], description = renamed, replace(description, prediction=())
    description = replace(
        description,
        naming=_naming(keys),
        takes_arguments="__init__" in methods,
        predicts=predicts and (not keys or own.layout.style == "shared_batch"),
        remembers=bool(attributes),
    )
    result.node = own.rebuilt("LightningModule", methods.values())
    result.descriptions = dict.fromkeys(range(len(own.uses)), description)
    return result


def _own_attributes(own: OwnClass, meters_name: str) -> set[str]:
    """Those that it sets and that stay. None may be one that Catalyst or Lightning would heed."""
    setters, module = own.own.usage.set_on_self, LightningModule()
    names = setters.keys() - {meters_name, *_PER_BATCH}
    bases = "".join(inspect.getsource(kind) for kind in own.kind.__mro__ if is_ours(kind))
    heeded = {*dir(own.own.base), *re.findall(r"self\.(\w+)", bases)}
    heeded |= {name for name in vars(own.own.instance) if "__init__" not in setters.get(name, ())}
    for name in sorted(names | own.methods.keys() - {"__init__", "forward"}):
        if hasattr(module, name) or (name in names and name in heeded):
            raise UnfitError(f"it sets `{name}`, which the runner or the module has too")
    for name, value in own.values():
        if isinstance(value, torch.nn.Module | torch.Tensor) and name in names:
            raise UnfitError(f"its `{name}` would become a part of the module")
        if value is None and name in names and setters[name] - {"__init__"}:
            raise UnfitError(f"its `{name}` is set later, and may become a part of the module")
    if "train" in own.own.usage.names:
        raise UnfitError("it puts a module into training mode")
    if names and len(own.uses) > 1 and not own.is_script:
        raise UnfitError("it keeps attributes from one stage to the next")
    if not stands_alone(data_part(own.own)):
        raise UnfitError("it makes its datasets with Catalyst's help")
    return names


def data_part(own: Own) -> Own:
    """The runner as far as the DataModule asks it."""
    methods = {name: method for name, method in own.methods.items() if name in _OF_DATA}
    return replace(own, methods=methods, usage=usage_of(methods.values(), self_is_state=True))


def _keys(own: OwnClass) -> dict[str, Any]:
    """Those of a supervised runner, by their attributes."""
    if not any("Supervised" in kind.__name__ for kind in own.kind.__mro__):
        return {}
    start = "_" * (own.layout.style == "shared_batch")
    names = [f"{start}{part}_key" for part in ("input", "target", "output", "loss")]
    found = [{name: getattr(use.own.instance, name, None) for name in names} for use in own.uses]
    if any(keys != found[0] for keys in found):
        raise UnfitError("its keys differ from one training to the next")
    return found[0]


def _naming(keys: dict[str, Any]) -> str | None:
    given, target = [*keys.values(), None, None][:2]
    return f"named(batch, {literal(given)}, {literal(target)})" if isinstance(given, str) else None


def _settle_constructor(own: OwnClass, methods: dict[str, Any]) -> None:
    """The generated one opens with the call of the base."""
    if "__init__" not in methods:
        return
    if not own.is_script and only_calls_base(own.own.methods["__init__"]):
        del methods["__init__"]
        return
    methods["__init__"], call = own.constructor(None)
    keywords = call.keywords if call else ()
    gives_keys = all(
        str(one.arg).endswith("_key") and not syntax.names_in(one.value) for one in keywords
    )
    arguments = syntax.tree_of(methods["__init__"]).args
    if call is None or call.args or not gives_keys or arguments.vararg or arguments.kwarg:
        raise UnfitError("its constructor gives Catalyst's more than keys")
    if any(isinstance(node, ast.Call) for node in ast.walk(syntax.tree_of(methods["__init__"]))):
        raise UnfitError("its constructor, which would now run later, calls a function")
    if not own.is_script and (arguments.args[1:] or arguments.kwonlyargs):
        raise UnfitError("its constructor takes arguments from the config")


def _localized(own: OwnClass, function: Any, codes: dict[str, str], keys: dict[str, Any]) -> Any:
    has_criterion = all(use.recipe.criterion for use in own.uses)
    codes = {part: code for part, code in codes.items() if has_criterion or part != "criterion"}
    spelled = state.spellings(own.layout, "self", codes)
    state.parts_used(function, spelled, stored=("batch", "output", "batch_metrics"))
    if not has_criterion and "self.criterion" in syntax.text_of(function):
        raise UnfitError("it uses a criterion that a stage does not have")
    texts = {f"self.{name}": literal(key) for name, key in keys.items() if isinstance(key, str)}
    texts |= {text: codes[spelled[text]] for text in spelled}
    own.check_dicts(function := syntax.substituted(function, texts), codes)
    return function


def _forward(own: OwnClass, name: str) -> OwnStep:
    """The method returns the model's outputs, and callbacks do the rest."""
    call = "self(batch)" if name == "forward" else f"self.{name}(batch)"
    naming = _naming(_keys(own))
    prediction = (*[f"batch = {naming}"] * bool(naming), f"return {call}")
    is_shared = own.layout.style == "shared_batch"
    running = (f"batch = {{**batch, **{call}}}" if is_shared else f"output = {call}",)
    return OwnStep(kind=own.kind, naming=None, running=running, prediction=prediction)


def _take_handler(
    own: OwnClass, function: Any, averaged: meters.Meters, keys: dict[str, Any], result: StepRewrite
) -> OwnStep:
    if state.state_of(function) != "batch" or function.decorators:
        raise UnfitError(f"`{function.name.value}` has an unusual signature")
    body = averaged.taken_out(syntax.split_docstring(function)[1])
    steps_by_hand = False
    if usual := optimization.usual_block(own, body):
        index, result.optimization = usual
        function = syntax.with_body(function, [*body[:index], *body[index + 1 :]])
    else:
        before = syntax.with_body(function, body)
        function = optimization.by_hand(own, before)
        steps_by_hand = not function.deep_equals(before)
    for use in own.uses if usual or steps_by_hand else ():
        moved = (one for _, one in use.recipe.described(BatchTransform) if "end" in one.moment)
        if any(use.recipe.described(Optimization)) or (usual and any(moved)):
            raise UnfitError("callbacks work on the model after its own step")
    stored = _check_variables(own, function)
    result.handler = function = _localized(own, function, _OF_MODULE | _OF_STEP, keys)
    names, read = state.metric_names(function, "batch_metrics", own.own.instance)
    if any(name.endswith(ANY_ENDING) for name in names):
        raise UnfitError("it computes the name of a metric")
    if not {*read, *averaged.names} <= set(names):
        raise UnfitError("it reads the metrics of other parts")
    running = [OWN_BODY]
    if "predict_batch" not in own.methods:
        shown = next((name for name in ("output", "batch") if name in stored), "batch_metrics")
        running += ["if self.trainer.predicting:", f"    return {shown}"]
    return OwnStep(
        kind=own.kind,
        write=partial(_write, names, steps_by_hand),
        losses=tuple(names),
        gives=tuple(names),
        naming=None,
        running=tuple(running),
        prediction=('return self.step(batch, "predict")',),
        steps_by_hand=steps_by_hand,
    )


def _check_variables(own: OwnClass, function: Any) -> set[str]:
    """The runner's batch and output share a variable with the user's. Returns those it sets."""
    tree = syntax.tree_of(function)
    spelled = state.spellings(own.layout, "self", ("batch", "output"))
    if any(isinstance(node, ast.Return | ast.Yield | ast.Lambda) for node in ast.walk(tree)):
        raise UnfitError(f"`{tree.name}` has a `return` or an inner function")
    body = ast.Module(tree.body, [])
    taken = {"batch_metrics", "batch_size", "loader"} & syntax.names_in(body)
    wanted = state.parts_used(function, state.spellings(own.layout, "self", taken), taken)
    if (
        clashes := (taken - {"batch_size"})
        | wanted
        | (syntax.names_in(body, ast.Store) & {"batch"})
    ):
        raise UnfitError(f"it has a variable `{min(clashes)}`")

    def follow(block: list[Any], stored: set[str]) -> set[str]:
        for statement in block:
            is_branch = isinstance(statement, ast.If)
            nodes = list(ast.walk(statement.test if is_branch else statement))
            paths = [one for one in nodes if ast.unparse(one) in spelled]
            sets = {spelled[ast.unparse(one)] for one in paths if isinstance(one.ctx, ast.Store)}  # type: ignore[attr-defined]
            stale = stored | (set() if isinstance(statement, ast.Assign) else sets)
            for name in stale & {getattr(one, "id", "") for one in nodes}:
                raise UnfitError(f"it uses `{name}` after it has set the runner's")
            if "output" in {spelled[ast.unparse(one)] for one in paths} - sets - stored:
                raise UnfitError("it reads the output of the batch before")
            stored = stored | sets
            if is_branch:
                stored = follow(statement.body, stored) | follow(statement.orelse, stored)
        return stored

    return follow(tree.body, set())


def _write(names: list[str], steps_by_hand: bool, writer: Writer, listener: Listener) -> None:
    writer.known += names
    writer.losses |= {name: name for name in names}
    if steps_by_hand:
        carrying = '"""What has accumulated carries over into the next epoch."""'
        writer.methods["on_validation_model_zero_grad(self)"] = [carrying]
    writer.trainer["inference_mode"] = False


def apply(recipe: Recipe, own: Own, result: StepRewrite, is_script: bool) -> None:
    recipe.own_runner = None if is_script else data_part(own)
    first = [Listener("step", own.instance, result.descriptions[0])]
    first += [Listener("optimizer", None, result.optimization)] * bool(result.optimization)
    recipe.listeners = [*first, *recipe.listeners]
