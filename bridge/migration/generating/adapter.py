"""The adapter for the user's own callbacks and runners: what it can offer, and its source."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from enum import IntEnum
from functools import cached_property

from bridge.migration.observing.recipe import Own, Recipe
from bridge.migration.rendering import render, template, without_unused_imports

EVENTS = [
    f"{scope}_{moment}"
    for scope in ("stage", "epoch", "loader", "batch")
    for moment in ("start", "end")
]
_SAME_AS = {
    "Callback": "ICallback LoggerCallback MasterOnlyCallback IOptimizerCallback ISchedulerCallback "
    "ICriterionCallback IBackwardCallback ICheckpointCallback",
    "CriterionCallback": "KeyedCriterionCallback",
    "MetricCallback": "BatchMetricCallback",
    "State": "RunnerState _State",
    "Runner": "IRunner IStageBasedRunner StageBasedRunner _Runner",
    "SupervisedRunner": "ISupervisedRunner",
    "WandbRunner": "UploadingWandbRunner UnderscoreWandbRunner",
    "SupervisedWandbRunner": "SupervisedUploadingWandbRunner SupervisedUnderscoreWandbRunner",
    "MixupCallback": "KeysFirstMixupCallback",
    "LRUpdater": "ILRUpdater",
    "GanRunner": "NoiseDrawingGanRunner",
}
_EARLY_SUPERVISED = ("SupervisedRunnerWithoutResume", "PredictingRunner")
_INTERNAL = ("RunState", "Configured", "Metrics", "Timer", "TensorBoard", "Engine", "Progress")


class Adapter:
    def __init__(self, recipe: Recipe, enums: Iterable[type[IntEnum]], for_script: bool) -> None:
        self._recipe, self._enums, self._for_script = recipe, list(enums), for_script

    @cached_property
    def _source(self) -> str:
        plan, layout = self._recipe.plan, self._recipe.plan.state
        events = [*layout.stage_events, *(f"on_{event}" for event in EVENTS[2:])]
        parts = self._recipe.runner, *(own.instance for own in self._recipe.own_callbacks)
        values = {
            "layout": layout,
            "classes": {kind.__name__ for part in parts for kind in type(part).__mro__},
            "enums": {
                _public_name(kind): {name: int(member) for name, member in kind.__members__.items()}
                for kind in self._enums
            },
            "events": list(
                dict.fromkeys([*events, "on_experiment_start", "on_experiment_end", "on_exception"])
            ),
            "state": "runner" if layout.state_is_runner else "state",
            "stop_repeats_epoch": plan.seeding.early_stop_repeats_seed,
            "script": self._for_script,
            "counts_on": plan.seeding.counts_across_stages,
            "has_stages": plan.seeding.parts_follow_epochs,
            "seeds_lower": plan.seeding.parts_follow_epochs
            and (plan.seeding.model or 0) % 2**32 != getattr(self._recipe.runner, "seed", None),
            "passes_dict_on": layout.passes_dict_on,
            "postprocesses": layout.postprocesses_model,
        }
        return render("adapter.py.jinja", values)

    @cached_property
    def _classes(self) -> dict[str, ast.ClassDef]:
        nodes = (*ast.parse(template("progress.py")).body, *ast.parse(self._source).body)
        return {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}

    @cached_property
    def provided(self) -> dict[str, str]:
        """From each Catalyst name that it can stand in for, to its own."""
        own = {name: name for name in self._classes if name not in _INTERNAL}
        aliases = {
            alias: name for name in _SAME_AS if name in own for alias in _SAME_AS[name].split()
        }
        if self._for_script:  # it makes the runner by its release's class
            aliases |= dict.fromkeys(_EARLY_SUPERVISED, "SupervisedRunner")
        return aliases | own

    def class_for(self, own: Own) -> str | None:
        """The base that the user's class gets, if it has a stand-in for each that it had."""
        parents = [base for kind in own.classes for base in kind.__bases__] or [type(own.instance)]
        bases = [base for base in parents if base.__module__.startswith("bridge.")]
        names = [self.provided.get(base.__name__) for base in bases]
        known = [name for name in names if name]
        return (
            max(known, key=lambda name: len(self._ancestry(name))) if known and all(names) else None
        )

    def members(self, name: str) -> dict[str, ast.stmt]:
        """With those that it inherits, and those that its methods assign."""
        members: dict[str, ast.stmt] = {}
        for node in reversed(self._ancestry(name)):
            for statement in node.body:
                assigned = (one for one in ast.walk(statement) if isinstance(one, ast.Attribute))
                stored = {one.attr for one in assigned if isinstance(one.ctx, ast.Store)}
                members |= dict.fromkeys([*stored, *_defined(statement)], statement)
        return members

    def events_of(self, name: str) -> set[str]:
        """Those in which the class does something."""
        members = self.members(name).items()
        bodies = (
            (event, getattr(node, "body", [ast.Pass()]))
            for event, node in members
            if event.startswith("on_")
        )
        return {event for event, body in bodies if not isinstance(body[-1], ast.Pass)}

    def enum_members_in(self, code: str) -> set[str]:
        """All of an enum that is handed on or renamed, since any may then be asked for."""
        code = re.sub(
            r"\bimport (\([^)]*\)|.*)", lambda found: found[0] * (" as " in found[0]), code
        )
        members = set()
        for kind in self._enums:
            named = re.findall(rf"\b{_public_name(kind)}\b(?:\.(\w+))?", code)
            members |= set(named if all(named) else kind.__members__)
        return members

    def closure(self, classes: Iterable[str], names: Iterable[str]) -> set[str]:
        """These classes, functions and members, and all that they use."""
        wanted = {*classes, *names, *self.members("Progress")}
        definitions = {
            name: node for node in ast.parse(self._source).body for name in _defined(node)
        }
        size = 0
        while size < (size := len(wanted)):
            for node in [definitions[name] for name in definitions.keys() & wanted]:
                parts = (
                    [*node.bases, *_kept(node, wanted)]
                    if isinstance(node, ast.ClassDef)
                    else [node]
                )
                wanted |= {name for part in parts for name in _read_by(part, definitions)}
        return wanted

    def source(self, classes: Iterable[str], names: Iterable[str]) -> str:
        wanted, tree = self.closure(classes, names), ast.parse(self._source)
        tree.body = [node for node in tree.body if not hasattr(node, "name") or node.name in wanted]
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                node.body = _kept(node, wanted) or [ast.Pass()]
        return without_unused_imports(ast.unparse(tree) + "\n")

    def _ancestry(self, name: str) -> list[ast.ClassDef]:
        node = self._classes.get(name)
        bases = (self._ancestry(ast.unparse(base)) for base in node.bases) if node else ()
        found = [*([node] if node else []), *(ancestor for line in bases for ancestor in line)]
        return list(reversed(dict.fromkeys(reversed(found))))


def _public_name(kind: type) -> str:
    return kind.__name__.removeprefix("First")


def _defined(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
    return [target.id for target in targets if isinstance(target, ast.Name)]


def _kept(node: ast.ClassDef, wanted: set[str]) -> list[ast.stmt]:
    def stays(names: list[str]) -> bool:
        return not names or names[0].startswith("__") or not wanted.isdisjoint(names)

    return [statement for statement in node.body if stays(_defined(statement))]


def _read_by(part: ast.AST, definitions: Collection[str]) -> Iterator[str]:
    for node in ast.walk(part):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            yield node.attr
        elif isinstance(node, ast.Name) and (
            node.id in definitions or isinstance(part, ast.Assign)
        ):
            yield node.id
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "").startswith("get_"):
            yield from (str(arg.value) for arg in node.args if isinstance(arg, ast.Constant))
