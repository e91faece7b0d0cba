"""Gathers the arguments and the statements of one stage's LightningModule."""

import itertools
import keyword
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import nn

from bridge.descriptions import Watch
from bridge.descriptions.flow import Conditional, EpochRule, LoaderRule
from bridge.migration.draft import NotPlainError
from bridge.migration.generating.form import form_of, phase_conditions, running_code
from bridge.migration.generating.handover import Handover
from bridge.migration.generating.rewritten import OwnStep, Rewritten
from bridge.migration.observing.recipe import Listener, Recipe, by_key
from bridge.migration.rendering import literal

_UNCONDITIONAL = ("stage_start", "stage_end")
_OF_EPOCHS = ("epoch_start", "epoch_end", "after_checkpoints")


@dataclass(frozen=True)
class Action:
    lines: tuple[str, ...]
    conditions: tuple[str, ...]


class Parts:
    """How a module gets its objects: here ready-made, as a script has them.

    A front end that describes them instead overrides these methods.
    """

    def take(self, writer: "Writer", name: str, value: Any) -> str:
        """Make it an argument. Returns the expression for it in `__init__`."""
        writer.objects.append(name)
        return writer.argument(name, "Any", value)

    def network(self, writer: "Writer") -> str:
        return writer.as_module(
            self.take(writer, "model", writer.recipe.model), writer.recipe.model
        )

    def model(self, writer: "Writer", network: str) -> str:
        """The model, from the network that has its first weights."""
        return network

    def criterion(self, writer: "Writer") -> str:
        return self.take(writer, "criterion", writer.recipe.criterion)

    def runner(self, writer: "Writer") -> str:
        """The user's own."""
        return self.take(writer, "runner", writer.recipe.runner)

    def callbacks(self, writer: "Writer", callbacks: Mapping[str, Any]) -> str:
        """The user's own, in a dict with these keys."""
        return self.take(writer, "callbacks", dict(callbacks))

    def optimizers(self, writer: "Writer") -> list[str]:
        """Statements that bind `optimizer`, and any `scheduler`. Either may be a dict."""
        names = [name for name in ("optimizer", "scheduler") if getattr(writer.recipe, name)]
        for name in names:
            given = self.take(writer, name, getattr(writer.recipe, name))
            writer.init.append(f"self.given_{name} = {given}")
        return [f"{name} = self.given_{name}" for name in names]


class Writer:
    def __init__(self, recipe: Recipe, handover: Handover, parts: Parts, package: str) -> None:
        self.recipe, self.handover, self.parts, self.package = recipe, handover, parts, package
        self.layout, self.form = recipe.plan.state, form_of(recipe, handover)
        for _, rewritten in recipe.described(Rewritten):
            rewritten.check_form(self.form)
        self.own_step = next((step for _, step in recipe.described(OwnStep)), None)
        self.texts = {text for own in running_code(recipe) for text in own.usage.texts}
        self.paths = {path for own in running_code(recipe) for path in own.usage.paths}

        self.annotations: dict[str, str] = {}
        self.arguments: dict[str, Any] = {}
        self.objects: list[str] = []
        """The arguments that are no hyperparameters."""
        self.imports: set[str] = set()
        self.init: list[str] = []
        self.actions: dict[str, list[Action]] = defaultdict(list)
        self.methods: dict[str, list[str]] = defaultdict(list)
        """Further statements, by their method's signature."""
        self.trainer: dict[str, Any] = {}
        self.known: list[str] = []
        """The metrics that built-in callbacks give."""
        self.losses: dict[str | None, str] = {}
        self.has_saved = False
        """Whether the callbacks so far include one that saves each epoch."""

        self.run = "runner" if self.form.adapts else "run"
        shares_batch, owner = self.layout.style == "shared_batch", "runner." * self.form.adapts
        self.input = "runner.input" if self.form.adapts and not shares_batch else f"{owner}batch"
        self.output = self.input if shares_batch else f"{owner}output"
        self.metrics = "runner.batch_metrics" if self.form.adapts else "metrics"
        if self.own_step:  # the user's lines have a module called `metrics`
            self.metrics = "batch_metrics"
        self.trains = (
            f"{self.run}.is_train_loader" if self.form.has_events else "self.trainer.training"
        )
        self.keeps_losses_apart = self.form.adapts and self.layout.style == "metric_manager"

    # Arguments

    def argument(self, name: str, annotation: str, value: Any) -> str:
        name = _unused(name, self.arguments)
        self.annotations[name], self.arguments[name] = annotation, value
        return name

    def setting(self, name: str, annotation: str, value: Any) -> str:
        """A hyperparameter. Returns its expression."""
        return f"self.hparams.{self.argument(name, annotation, value)}"

    def entry(self, name: str, key: str, value: Any) -> str:
        """An entry of a hyperparameter that is a dict."""
        if name not in self.arguments:
            self.argument(name, "dict", {})
        key = _unused(key, self.arguments[name])
        self.arguments[name][key] = value
        return f"self.hparams.{name}[{literal(key)}]"

    def held(self, name: str, value: Any) -> str:
        """An object that the module keeps as an attribute. Returns its expression."""
        name = _unused(
            re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_0123456789"), self.arguments
        )
        given = self.parts.take(self, name, value)
        if isinstance(value, nn.Module):  # as a submodule it would change its mode with the module
            self.init.append(f"self.{name} = {given}.__call__")
        else:
            self.init.append(f"self.{name} = {given}")
        return f"self.{name}"

    @staticmethod
    def as_module(expression: str, value: Any) -> str:
        members = by_key(value)
        is_dict = isinstance(value, dict) and all(
            isinstance(one, nn.Module) for one in members.values()
        )
        fits = is_dict and not any(
            "." in str(key) or hasattr(nn.ModuleDict, key) for key in members
        )
        return f"nn.ModuleDict({expression})" if fits else expression

    # Statements

    def add(
        self, event: str, *lines: str, of: Listener | None = None, when: Iterable[str] = ()
    ) -> None:
        """`of` puts them under that callback's control flow."""
        event = "after_checkpoints" if event == "epoch_end" and self.has_saved else event
        gates = [] if of is None or event in _UNCONDITIONAL else self._conditions(of)
        if gates and event in _OF_EPOCHS:
            gates = [
                f"any({' and '.join(gates)} for loader in {literal(list(self.recipe.loaders))})"
            ]
        if of is not None and event.startswith("batch"):
            gates += phase_conditions(self.recipe, of, self.run)
        self.actions[event].append(Action(lines, (*filter(None, when), *gates)))

    def put(self, name: str, value: str) -> list[str]:
        """The statements that publish a batch metric, which its loader's mean then includes."""
        self.known.append(name)
        if self.keeps_losses_apart:
            return [f"runner.metrics.add_batch_value({literal(name)}, {value})"]
        lines = [f"{self.metrics}[{literal(name)}] = {value}"]
        if self.form.adapts and self.layout.style == "shared_batch":
            lines.append(f"runner.add_to_means({literal(name)}, weight=runner.batch_size)")
        return lines

    def put_all(self, values: str) -> str:
        if self.keeps_losses_apart:
            return f"runner.metrics.add_batch_value(metrics_dict={values})"
        return f"{self.metrics}.update({values})"

    def monitor(self, watch: Watch) -> tuple[str, str]:
        """The name in Lightning of what a decision goes by, and its mode."""
        main = self.recipe.plan.main_metric
        loader = watch.loader or (main and main.loader)
        metric = watch.metric or (main and main.metric)
        minimize = main.minimize if watch.minimize is None and main else watch.minimize
        if loader not in self.recipe.loaders or "/" in str(loader):
            raise NotPlainError(f"deciding by the loader `{loader}`, which the stage does not have")
        return f"{loader}/{metric}", "max" if minimize is False else "min"

    def statements(self, *events: str) -> list[str]:
        actions = (action for event in events for action in self.actions[event])
        lines: list[str] = []
        for conditions, group in itertools.groupby(actions, lambda action: action.conditions):
            inner = [line for action in group for line in action.lines]
            is_guarded = conditions and inner
            lines += [f"if {' and '.join(conditions)}:", *indented(inner)] if is_guarded else inner
        return lines

    def _conditions(self, listener: Listener) -> list[str]:
        conditions = []
        for gate in listener.gates:
            if not isinstance(gate, Conditional):
                conditions += [] if gate.is_enabled else ["False"]
                continue
            earlier = f'{self.run}.counts["epochs_before"]'
            epoch = f"(epoch + {earlier})" if gate.counts_global_epochs else "epoch"
            conditions += [_rule(rule, epoch) for rule in gate.rules]
            if gate.filter is not None:
                conditions.append(self._filter(listener, gate, epoch))
        return conditions

    def _filter(self, listener: Listener, gate: Conditional, epoch: str) -> str:
        known = vars(self).setdefault("_filters", {})
        if id(gate) not in known:
            known[id(gate)] = self.held(f"filter_of_{listener.name}", gate.filter)
        values = {"stage": literal(self.recipe.plan.name), "epoch": epoch, "loader": "loader"}
        arguments = ", ".join(values[name] for name in gate.filter_arguments)
        return f"{'not ' * gate.filter_excludes}{known[id(gate)]}({arguments})"


def _rule(rule: EpochRule | LoaderRule, epoch: str) -> str:
    among = "not in" if rule.is_negated else "in"
    if isinstance(rule, EpochRule):
        if rule.period is not None:
            return f"{epoch} % {rule.period} {'!=' if rule.is_negated else '=='} 0"
        return f"{epoch} {among} {literal(sorted(rule.epochs or ()))}"
    if all(epochs is None for epochs in rule.loaders.values()):
        return f"loader {among} {literal(list(rule.loaders))}"
    pairs = (f"{literal(name)}: {literal(sorted(own or ()))}" for name, own in rule.loaders.items())
    return f"{epoch} {among} {{{', '.join(pairs)}}}.get(loader, [])"


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    names = (f"{name}_{number}" if number > 1 else name for number in itertools.count(1))
    return next(one for one in names if one not in taken)


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def item(source: str, key: Any) -> str:
    return source if key is None else f"{source}[{literal(key)}]"


def keywords(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Arguments by name, where the names are the user's text."""

    def is_name(text: str) -> bool:
        return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)

    return [
        f"{name}={value}" if is_name(name) else f"**{{{literal(name)}: {value}}}"
        for name, value in pairs
    ]
