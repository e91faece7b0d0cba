"""Whether the adapter gives the user's code all that Catalyst gave it. In doubt, it does not."""

import inspect
import re
from collections.abc import Collection, Iterator

from bridge.base.introspection import is_ours
from bridge.callbacks.base import BaseCallback
from bridge.descriptions.decisions import EarlyStop
from bridge.migration.draft import LEAVE_OUT, Obstacle
from bridge.migration.generating.adapter import Adapter
from bridge.migration.generating.form import running_code
from bridge.migration.observing.definitions import is_users, place_of, statements_of
from bridge.migration.observing.observer import BUILDS
from bridge.migration.observing.recipe import Own, Recipe
from bridge.migration.observing.usage import Write

_STOPS = ("early_stop", "need_early_stop")
_KEYS = ("input_key", "output_key", "target_key", "_input_key", "_output_key", "_target_key")
_WRITABLE = (
    "input output batch batch_in batch_out batch_size loss batch_metrics loader_metrics lr momentum"
)
_DECIDING = ("main_metric", "minimize_metric", "valid_loader", "logdir", "stage", "stage_key")
_STEERING = ("callbacks", "exception", "phase", "trial", "_process_input", "_process_output")
_FORGIVING = ("need_reraise_exception", "need_exception_reraise")
_OF_BATCHES = ("forward", "predict_batch", "handle_batch", "_handle_batch")
_OBSERVED = ("stages", "seed", "hparams", "logdir", "name", "num_epochs", "train", "infer")
"""A runner's own versions of these have had their effect by the time that a stage is observed."""
_OBJECTS = {
    "metrics": "Metrics",
    "metric_manager": "Metrics",
    "timer": "Timer",
    "engine": "Engine",
    "experiment": "ConfigExperiment",
}
_UNLOGGED = re.compile(r"_timers?/(_fps|batch_time|data_time|model_time)|\w/std$")
_OTHER_LOGGERS = re.compile(r"_?(wandb|mlflow|comet|neptune|console|csv)")
_CHECKPOINT = re.compile(r"(best|last)(_full)?\.pth|^checkpoints/?$")
_REWRITE = "Do without it in the old project, and migrate again."


def state_class(recipe: Recipe, adapter: Adapter) -> str:
    """The adapter's class that the user's code is given, or that its runner extends."""
    code = running_code(recipe)
    if recipe.own_runner in code and recipe.own_runner:
        return adapter.class_for(recipe.own_runner) or "Runner"
    of_runner = adapter.members("SupervisedRunner").keys() - adapter.members("State").keys()
    needs_runner = any(path in of_runner for own in code for path in own.usage.paths)
    return "SupervisedRunner" if needs_runner else "State"


def idle_callbacks(recipes: list[Recipe], provided: Collection[str]) -> list[type]:
    """The user's classes that no stage runs, and that none could for want of their base."""
    running = [own for recipe in recipes for own in running_code(recipe)]
    builders = [own for one in recipes for own in (one.own_runner, one.own_experiment) if own]
    needed = {kind for own in running for kind in own.classes}
    named = {name for own in (*running, *builders) for name in own.usage.names}
    return [
        kind
        for kind in _subclasses(BaseCallback)
        if is_users(kind) and kind.__name__ not in named and needed.isdisjoint(kind.__mro__)
        if any(is_ours(base) and base.__name__ not in provided for base in kind.__bases__)
    ]


def _subclasses(kind: type) -> list[type]:
    children: list[type] = type.__subclasses__(kind)
    return [found for child in children for found in (child, *_subclasses(child))]


def obstacles_in(recipe: Recipe, adapter: Adapter) -> Iterator[Obstacle]:
    for own in running_code(recipe):
        found = list(base_obstacles(own, adapter, is_runner=own is recipe.own_runner))
        yield from found or _Uses(own, recipe, adapter).obstacles()


def carried_over(recipes: list[Recipe], adapter: Adapter) -> Iterator[Obstacle]:
    """What callbacks leave on the runner for a later stage, which now gets a new one."""
    left: set[str] = set()
    for recipe in recipes:
        code, runner = running_code(recipe), recipe.own_runner
        outlasts = runner in code and runner is not None and runner.usage.set_on_self
        if outlasts or not recipe.plan.state.state_is_runner:
            continue
        written = {write.path for own in code for write in own.usage.writes}
        for own in code:
            asks = own.usage.names & {"getattr", "hasattr"}
            for path in sorted(left & own.usage.reads.keys()):
                if asks or path not in written:
                    what = f"`{path}` of the runner, which an earlier stage leaves for `{own.name}`"
                    yield Obstacle(what, _REWRITE, own.usage.reads[path])
        offered = adapter.members(state_class(recipe, adapter))
        left |= {path for path in written if "." not in path and path not in offered}


def base_obstacles(own: Own, adapter: Adapter, is_runner: bool) -> Iterator[Obstacle]:
    """Of what the class overrides, or takes from its base."""
    kind, stand_in = type(own.instance), adapter.class_for(own)
    if foreign := [one for one in own.classes if not is_users(one)]:
        yield Obstacle(
            f"`{foreign[0].__name__}`, which another library builds on Catalyst", LEAVE_OUT
        )
        return
    if own.base is not None and stand_in is None:
        yield Obstacle(
            f"`{own.name}`, which extends `{own.base.__name__}`", LEAVE_OUT, place_of(kind)
        )
        return
    offered = adapter.members(stand_in or "Callback")
    for name, member in own.methods.items():
        is_settled = (
            BUILDS.fullmatch(name)
            or (is_runner and name in (*_OBSERVED, *_OF_BATCHES))
            or name.startswith("__")
        )
        is_inherited = hasattr(own.base, name)
        clashes = is_runner and name in offered and not is_inherited
        takes_state = (
            name.startswith("_compute_metric") and len(inspect.signature(member).parameters) < 3
        )
        if not is_settled and ((is_inherited and name not in offered) or clashes or takes_state):
            yield Obstacle(
                f"`{own.name}.{name}`, which replaces Catalyst's", _REWRITE, place_of(member)
            )
        elif (
            is_runner
            and name.startswith("on_")
            and is_inherited
            and not _starts_with_base(name, member, own)
        ):
            advice = f"Make `super().{name}(runner)` its first statement, and migrate again."
            yield Obstacle(
                f"`{own.name}.{name}`, which runs before Catalyst's", advice, place_of(member)
            )
    for name, place in own.usage.of_self.items():
        is_own = name in own.usage.set_on_self or (
            name in own.methods and name not in own.usage.of_base
        )
        is_catalysts = hasattr(own.base, name) or name in vars(own.instance)
        is_state = is_runner and name not in own.usage.of_base
        if is_catalysts and not (is_own or is_state or name in offered or name.startswith("__")):
            yield Obstacle(f"`{name}` of Catalyst's, which `{own.name}` uses", _REWRITE, place)


def _starts_with_base(name: str, method: object, own: Own) -> bool:
    """The adapter has done Catalyst's part by the time that it calls a start event."""
    if name.endswith("_start"):
        return bool(re.match(rf"super\(.*\)\.{name}\(", "".join(statements_of(method)[:1])))
    return True


class _Uses:
    def __init__(self, own: Own, recipe: Recipe, adapter: Adapter) -> None:
        self._own, self._recipe, self._adapter = own, recipe, adapter
        self._offered = adapter.members(state_class(recipe, adapter))
        code, runner = running_code(recipe), recipe.own_runner
        self._users = {write.path for one in code for write in one.usage.writes}
        self._users |= runner.methods.keys() if runner else set()

    def obstacles(self) -> Iterator[Obstacle]:
        name, usage = self._own.name, self._own.usage
        for place in usage.escapes:
            yield Obstacle(
                f"`{name}`, which hands the runner to code that cannot be read", _REWRITE, place
            )
        for path, place in usage.reads.items():
            is_method = callable(getattr(type(self._recipe.runner), path, None))
            if not (self._can_read(path) or (is_method and path not in usage.names)):
                yield Obstacle(f"`{path}` of the runner, which `{name}` reads", _REWRITE, place)
        for write in usage.writes:
            if not self._can_write(write):
                yield Obstacle(
                    f"`{write.path}` of the runner, which `{name}` sets", _REWRITE, write.place
                )
        place = place_of(type(self._own.instance))
        for text in sorted(usage.texts):
            is_logger = "loggers" in usage.reads and _OTHER_LOGGERS.fullmatch(text)
            is_file = (
                _CHECKPOINT.search(text)
                and "logdir" in " ".join(usage.names)
                and re.search(r"\bload|unpack|copy", " ".join(usage.names))
            )
            if is_logger or is_file or _UNLOGGED.search(text):
                yield Obstacle(f"`{text}`, which `{name}` looks for", _REWRITE, place)
        if (
            "on_experiment_start" in self._own.methods
            and self._own is self._recipe.own_runner
            and self._recipe.plan.state.stage_events[0] != "on_experiment_start"
        ):
            yield Obstacle(f"`{name}.on_experiment_start`", _REWRITE, place)
        if self._may_forgive():
            yield Obstacle(f"`{name}.on_exception`, which may not raise it again", _REWRITE, place)

    def _may_forgive(self) -> bool:
        """From 21.x on, it was the runner's own event that raised the exception again."""
        recipe, method = self._recipe, self._own.methods.get("on_exception")
        is_its_job = self._own is recipe.own_runner and recipe.plan.state.style == "shared_batch"
        if method is None or not is_its_job:
            return False
        raising = re.compile(r"raise\b|super\(.*\)\.on_exception\(")
        return not any(map(raising.match, statements_of(method)))

    def _can_read(self, path: str) -> bool:
        recipe, (head, _, tail) = self._recipe, path.partition(".")
        holder = next((one for one in (recipe.state, recipe.runner) if head in dir(one)), None)
        if head in _STOPS and any(recipe.described(EarlyStop)):
            return False  # Lightning's early stop decides later than any of this code runs
        if head not in self._offered:
            return holder is None or head in self._users or head in recipe.plan.state.settings
        if head not in _OBJECTS or not tail:
            return head != "experiment" or bool(recipe.own_experiment)
        own = recipe.own_experiment if head == "experiment" else None
        is_own = own is not None and (tail in own.methods or tail in own.usage.set_on_self)
        is_real = tail in dir(getattr(holder, head, None))
        return is_own or not is_real or tail in self._adapter.members(_OBJECTS[head])

    def _can_write(self, write: Write) -> bool:
        recipe, (head, _, tail) = self._recipe, write.path.partition(".")
        layout, is_runners = recipe.plan.state, self._own is recipe.own_runner
        if tail and head == "optimizer":
            return False  # it would be set on Lightning's wrapper alone
        if tail:
            return not (head in _OBJECTS and head in self._offered) and self._can_read(head)
        if is_runners and not layout.state_is_runner and head in self._own.usage.set_on_self:
            return head in _KEYS or not (hasattr(recipe.state, head) or head in self._offered)
        if is_runners and write.function == "__init__" and head == "logdir":
            return layout.style == "shared_batch"  # there it is no attribute of Catalyst's
        if head in _STOPS:
            return write.is_true or not any(recipe.described(EarlyStop))  # it would overrule that
        if head in (*_WRITABLE.split(), *_KEYS):
            return True
        is_taken = head in self._offered or head in (*_DECIDING, *_STEERING, *_FORGIVING)
        return not (
            is_taken
            or hasattr(recipe.own_runner.base if recipe.own_runner else type(recipe.runner), head)
        )
