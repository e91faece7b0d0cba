"""Sorts the arguments of `train`, `infer` and `evaluate_loader`, or what `run` asks for."""

from dataclasses import replace
from typing import Any

from bridge.descriptions.decisions import Checkpoints
from bridge.migration.draft import NotPlainError
from bridge.migration.scripts import hardware
from bridge.migration.scripts.layout import constant, operand
from bridge.migration.scripts.outputs import code
from bridge.migration.scripts.parts import PARTS, ScriptParts
from bridge.migration.scripts.restarts import LOAD_IT, take_restart
from bridge.migration.scripts.runners import Owner
from bridge.migration.scripts.running import Observed
from bridge.migration.scripts.settings import RESUMING, Settings, written_items
from bridge.migration.scripts.sites import Given, Site

_STAY = ("num_epochs", "seed", "initial_seed", "verbose", "hparams", "checkpoint_data", "loader")
_IDLE = ("timeit", "profile")
_INSTEAD = {
    "check": "Migrate without it, and give the new Trainer `fast_dev_run=3`.",
    "overfit": "Migrate without it, and give the new Trainer `overfit_batches=1`.",
    "datasets": "Make the loaders yourself, hand them over as `loaders`, and migrate again.",
}
_READ_BY_CATALYST = "stage logdir main_metric minimize_metric valid_loader num_epochs resume "
_READ_BY_CATALYST += "resume_dir autoresume out_dir out_prefix migrate_from_previous_stage"
_KEYS = ("input_key", "output_key", "target_key", "loss_key")


class Arguments:
    def __init__(self, site: Site, observed: Observed, owner: Owner, settings: Settings) -> None:
        self._site, self._owner, self._settings = site, owner, settings
        self._recipe = recipe = observed.recipe
        self.parts = ScriptParts(site, recipe, settings)
        self.model: str | None = None
        self.resume: str | None = None
        """These two are those of an evaluation."""
        self._restart: Given | None = None
        self._fields: dict[str, Any] = {}
        if site.method == "run":
            given = self._asked_of_runner()
        else:
            given = site.arguments(site.call, observed.call, settings.conditions)
        self.by_name = {one.name: one for one in given}
        self._check_runner()
        for one in given:
            self._sort(one)
        if "model" not in self.parts.texts:
            self.parts.texts["model"] = f"{owner.text}.model"
        self.parts.texts |= {"runner": str(owner.text)} if owner.is_kept else {}
        self._take_resume()
        self._offer_settings()

    def _sort(self, given: Given) -> None:
        name, trains = given.name, self._recipe.trains
        if name == "model" and not trains:
            self.model = self._site.text(given)
        elif name == "resume" and not trains:
            self.resume = self._site.text(given)
        elif name == "resume" and given.value is not None:
            self._restart = given
        elif name in _INSTEAD and given.value:
            raise NotPlainError(f"`{name}`", advice=_INSTEAD[name])
        elif name in PARTS:
            self.parts.add(given)
        elif name in ("callbacks", "loggers"):
            self._settings.take_members(given)
        elif name == "monitoring_params" and given.value:
            self._settings.take_monitoring(given)
        elif name == "trial":  # without a callback that reports to it, it only gives `hparams`
            self._settings.fix(given)
            self._settings.must_use.pop(id(given.value), None)
        elif name in ("state_kwargs", "stage_kwargs") and given.value:
            self._take_fields(given)
        elif name not in (*_STAY, *_IDLE, *hardware.ARGUMENTS) and given is not self.logdir:
            self._settings.fix(given)

    def _text(self, name: str) -> str | None:
        given = self.by_name.get(name)
        return given and self._site.text(given)  # type: ignore[return-value]

    @property
    def logdir(self) -> Given | None:
        given = self.by_name.get("logdir")
        return given if given and given.value is not None else None

    @property
    def seed(self) -> Given | None:
        return self.by_name.get("seed") or self.by_name.get("initial_seed")

    @property
    def epochs(self) -> Any:
        return code(text) if (text := self._text("num_epochs")) else self._recipe.plan.num_epochs

    @property
    def verbose(self) -> Any:
        """The progress bar also takes the place of the metrics that every training printed."""
        given = self.by_name.get("verbose")
        if given and not given.is_constant:
            return code(self._site.text(given))
        return self._recipe.trains or bool(given and given.value)

    @property
    def lone_loader(self) -> str | None:
        return self._text("loader")

    # The runner

    def _check_runner(self) -> None:
        """The generated code holds for this class, with these keys."""
        site, recipe, text = self._site, self._recipe, self._owner.text
        if not self._owner.is_kept:
            return
        made, own = site.file.construction(site.receiver, recipe.runner), recipe.own_runner
        if made is None:
            is_stock = own is None or not own.classes
            kind = type(recipe.runner).__name__
            name = constant(f"Supervised{'Wandb' * ('Wandb' in kind)}Runner" if is_stock else kind)
            self._settings.conditions.append(f"type({text}).__name__ == {name}")
        chooses_keys = own is not None and "__init__" in own.methods
        variables = (
            [one for one in made.args if not site.file.is_literal(one.value)] if made else []
        )
        are_keys = any(not one.keyword or one.keyword.value.endswith("key") for one in variables)
        if made is None or chooses_keys or are_keys:
            is_private = recipe.plan.state.style == "shared_batch"
            names = [f"_{key}" for key in _KEYS] if is_private else list(_KEYS[:3])
            is_supervised = any(
                "Supervised" in kind.__name__ for kind in type(recipe.runner).__mro__
            )
            values = [getattr(recipe.runner, name, None) for name in names]
            held = ", ".join(f"{text}.{name}" for name in names)
            self._settings.conditions += [f"[{held}] == {constant(values)}"] * is_supervised

    def _asked_of_runner(self) -> list[Given]:
        recipe, runner = self._recipe, self._owner.text
        own = recipe.own_runner.methods if recipe.own_runner else {}
        parts, stage = self._site.file.new_name("parts"), self._site.file.new_name("stage")
        values = {name: getattr(recipe, name) for name in PARTS}
        for name in ("callbacks", "loggers"):
            call = recipe.hook_call(f"get_{name}")
            values |= {name: call.result} if call else {}
        if "get_loggers" in own:
            values["loggers"] = recipe.state.loggers
        given = [Given(name, values[name], code=f'{parts}["{name}"]') for name in values]
        codes = {
            "get_engine": ("engine", f"{runner}.get_engine()", None),
            "seed": ("seed", f"{runner}.seed", recipe.runner.seed),
            "num_epochs": ("num_epochs", f"{runner}.num_epochs", None),
            "get_stage_len": ("num_epochs", f"{runner}.get_stage_len({stage})", None),
        }
        if hasattr(recipe.runner, "stages"):
            self._settings.conditions.append(f"{stage} == {constant(recipe.plan.name)}")
        asked = (codes[method] for method in codes if method in own)
        return [*given, *(Given(name, value, code=text) for name, text, value in asked)]

    # Settings

    def _take_resume(self) -> None:
        """An evaluation's weights are loaded before its Trainer starts."""
        recipe = self._recipe
        for listener, own in recipe.described(Checkpoints):
            free = self._settings.free.get(id(listener.callback), {})
            given = [free[name] for name in RESUMING if name in free]
            if own.at_start:
                raise NotPlainError("`load_on_stage_start`", advice=LOAD_IT)
            if given and self.resume is None and not recipe.trains:
                self.resume = " or ".join(self._site.text(one) for one in reversed(given))
            is_elsewhere = getattr(listener.callback, "resume_dir", None) is not None
            if is_elsewhere or (own.resume and not (given or self.resume or self._restart)):
                raise NotPlainError("`resume`", advice=LOAD_IT)
            listener.description = replace(own, resume=None)
        if recipe.trains:
            take_restart(self._site, recipe, self._settings, self._restart)

    def _take_fields(self, given: Given) -> None:
        """Those of `state_kwargs`."""
        nodes = written_items(self._site.file, given.node)
        mapping = "" if nodes else operand(self._site.text(given))
        if not nodes:
            self._settings.conditions.append(
                f"sorted({mapping}) == {constant(sorted(given.value))}"
            )
        for key, value in given.value.items():
            node = nodes[key] if nodes else None
            is_constant = node is not None and self._site.file.is_literal(node)
            item = Given("setting", value, node, f"{mapping}[{constant(key)}]", is_constant)
            if "resume" in key and value:
                raise NotPlainError("`resume`", advice=LOAD_IT)
            if key in _READ_BY_CATALYST.split():
                self._settings.fix(item)
            else:
                self._fields[key] = code(self._site.text(item))

    def _offer_settings(self) -> None:
        """Those that the user's code may read from the runner."""
        recipe, own = self._recipe, self._recipe.own_runner
        defined = {*own.methods, *own.usage.set_on_self} if own else set()
        offered = {}
        for name, value in recipe.plan.state.settings.items():
            stem = name.removeprefix("_")
            is_read = any(name in one.usage.paths for one in (*recipe.own_callbacks, own) if one)
            if is_read and stem in (*_STAY, "logdir") and (text := self._text(stem)):
                is_dict = name in ("hparams", "checkpoint_data")
                value = code(f"{operand(text)} or {{}}" if is_dict else text)
            if is_read and name == "hparams" and getattr(self.by_name.get("trial"), "value", None):
                value = code(self._hparams_or_trials())
            if name not in defined and (is_read or stem not in (*_STAY, "logdir")):
                offered[name] = self._fields.get(name, value)
        recipe.plan = replace(recipe.plan, state=replace(recipe.plan.state, settings=offered))

    def _hparams_or_trials(self) -> str:
        given, params = self._text("hparams"), f"{operand(str(self._text('trial')))}.params"
        return f"{params} if {operand(given)} is None else {operand(given)}" if given else params
