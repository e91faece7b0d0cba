"""The module of a config project is given descriptions of its parts, and builds them."""

import re
from collections.abc import Mapping
from typing import Any

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from bridge.descriptions.components import ParameterGrouping
from bridge.descriptions.optimization import Optimization
from bridge.migration.configs.encoding import Encoder
from bridge.migration.configs.hooks import Hooks, stage_of
from bridge.migration.configs.typed import suits_lightning_cli
from bridge.migration.draft import NotPlainError
from bridge.migration.generating import Call, Parts, Writer
from bridge.migration.generating.values import is_plain
from bridge.migration.generating.writer import item
from bridge.migration.observing.calls import Made
from bridge.migration.observing.recipe import Own, Recipe, by_key
from bridge.migration.rendering import literal

_OF_CATALYST = ("config", "model", "engine", "device")


class ConfigParts(Parts):
    def __init__(self, recipe: Recipe, encode: Encoder, others: list[Recipe]) -> None:
        self._recipe, self._encode, self._others = recipe, encode, others
        self.hooks, self._origin = Hooks(recipe, encode), encode.calls.origin
        self.optimizer_from: dict[Any, tuple[str, int]] = {}
        """The checkpoint that each optimizer continues, and its place there."""
        self.merged: set[Any] = set()
        """The optimizers whose groups were all alike, and are now one."""
        self.may_draw: list[Made] = []
        """The calls that are made under the seed that Catalyst made them under."""

    def take(self, writer: Writer, name: str, value: Any) -> str:
        name = writer.argument(name, "dict", self._encode(value))
        return name if is_plain(value) else f"build({name})"

    def _typed(self, writer: Writer, name: str, value: Any) -> str:
        made, start = self._origin(value), len(self._encode.used)
        if suits_lightning_cli(made, nn.Module) and made and (name == "network" or not made.draws):
            given = writer.argument(name, "nn.Module", self._encode(value))
        else:
            given = self.take(writer, name, value)
        self.may_draw += self._encode.used[start:]
        return given

    def network(self, writer: Writer) -> str:
        hooks, model = self.hooks, self._recipe.model
        if hooks.needs_base and not hooks.is_runner and hooks.own:
            config = 'old_settings()["config"]' if hooks.reads_config else "None"
            made = self._lasting(
                hooks.own, "experiment", f"{hooks.imported(writer.imports)}({config})"
            )
            writer.init.append(f"self.experiment = {made}")
        if (
            hooks.needs_base
            and hooks.own
            and (hooks.own.usage.of_base - {"__init__"} or hooks.uses("get_transforms"))
        ):
            writer.init.append(f"{hooks.holder(writer.imports)}.configured = {{}}")
        if not hooks.extends("get_model"):
            return writer.as_module(hooks.through(writer, "model", None)[1], model)
        if self._origin(model) is None and (
            hooks.has("get_model") or hooks.has("_postprocess_model_for_stage")
        ):
            configured = getattr(hooks.own and hooks.own.instance, "_configured_model", None)
            if configured is None:
                raise NotPlainError("a model that the runner wraps")
            with self._encode.calls.recording():
                model = configured()
        return writer.as_module(self._typed(writer, "network", model), model)

    def model(self, writer: Writer, network: str) -> str:
        hooks, name = self.hooks, "_postprocess_model_for_stage"
        if hooks.has("get_model") and hooks.extends("get_model"):
            offer, call = hooks.through(writer, "model", self._as_given(network))
            writer.init += offer
            return writer.as_module(call, self._recipe.model)
        if hooks.has(name) and not hooks.has("get_model"):
            holder, given = hooks.holder(writer.imports), self._as_given(network)
            call = hooks.replay(name, holder, stage_of(writer), given)
            return writer.as_module(call, self._recipe.model)
        return network

    def _as_given(self, model: str) -> str:
        """The user's code gets a dict of models as a dict, and not as a `ModuleDict`."""
        if not isinstance(self._recipe.model, dict):
            return model
        wrapped = re.fullmatch(r"nn\.ModuleDict\((.*)\)", model)
        return wrapped[1] if wrapped else f"dict({model})"

    def criterion(self, writer: Writer) -> str:
        hooks = self.hooks
        given = (
            self._typed(writer, "criterion", self._recipe.criterion)
            if hooks.extends("get_criterion")
            else None
        )
        if given and not hooks.has("get_criterion"):
            return given
        offer, call = hooks.through(writer, "criterion", given)
        writer.init += offer
        return call

    def runner(self, writer: Writer) -> str:
        own, made = self._recipe.own_runner, self._origin(self._recipe.runner)
        if own is None or made is None:
            raise NotPlainError("a runner that no config has made")
        passed = {name: "None" for name in _OF_CATALYST if name in made.kwargs}
        if "config" in passed and self.hooks.reads_config:
            passed["config"] = 'old_settings()["config"]'
        if own.classes:
            entry = self._encode.call(made, without=passed)
        else:
            given = {key: one for key, one in made.kwargs.items() if key not in passed}
            entry = self._encode(Call(f"{writer.package}.adapter.GanRunner", given))
        name = writer.argument("runner", "dict", entry)
        more = "".join(f", {key}={value}" for key, value in passed.items())
        return self._lasting(own, "runner", f"build({name}{more})")

    def _lasting(self, own: Own, name: str, made: str) -> str:
        """Catalyst had one for all stages, which matters if it remembers anything."""
        has_state = bool(own.usage.set_on_self)
        return f"outlasting({literal(name)}, {made})" if has_state and self._others else made

    def callbacks(self, writer: Writer, callbacks: Mapping[str, Any]) -> str:
        hooks, call = self.hooks, self._recipe.hook_call("get_callbacks")
        if call is None:
            given = self.take(writer, "callbacks", callbacks)
        elif not isinstance(call.result, Mapping) or any(
            call.result.get(key) is not one for key, one in callbacks.items()
        ):
            raise NotPlainError("callbacks that `get_callbacks` gives in a list or in wrappers")
        else:
            named = {key: one for key, one in callbacks.items() if self._origin(one)}
            configured = (
                self.take(writer, "callbacks", named) if hooks.extends("get_callbacks") else None
            )
            offer, given = hooks.through(writer, "callbacks", configured)
            writer.init += offer
        elsewhere = [listener.callback for other in self._others for listener in other.listeners]
        lasting = [
            key for key, one in callbacks.items() if any(one is other for other in elsewhere)
        ]
        if not lasting:
            return given
        writer.init += [f"callbacks = {given}", f"for name in {literal(lasting)}:"]
        writer.init.append('    callbacks[name] = outlasting(f"callback {name}", callbacks[name])')
        return "callbacks"

    # Optimizers and schedulers

    def optimizers(self, writer: Writer) -> list[str]:
        lines = []
        for part, build, other in (
            ("optimizer", self._optimizers, self._as_given("self.model")),
            ("scheduler", self._schedulers, "optimizer"),
        ):
            if not getattr(self._recipe, part):
                continue
            extends = self.hooks.extends(f"get_{part}")
            lines += build(writer) if extends else []
            if self.hooks.has(f"get_{part}"):
                offer, call = self.hooks.through(writer, part, part if extends else None, other)
                lines += [*offer, f"{part} = {call}"]
        return lines

    def _optimizers(self, writer: Writer) -> list[str]:
        members = by_key(self._recipe.optimizer)
        lines = [] if None in members else ["optimizer = {}"]
        for key, real in members.items():
            made, target = self._made(real), item("optimizer", key)
            wrapped = next(
                (name for name, one in made.kwargs.items() if isinstance(one, Optimizer)), None
            )
            inner = self._made(made.kwargs[wrapped]) if wrapped else made
            parameters = self._parameters(writer, key, real, is_wrapped=bool(wrapped))
            lines.append(
                f"{target} = {self._maker(writer, 'optimizer', key, inner, 'params', parameters)}"
            )
            if wrapped:
                outer = writer.entry(
                    "optimizer_wrappers",
                    str(key or "optimizer"),
                    self._encode.call(made, {wrapped: None, "params": None}),
                )
                lines.append(f"{target} = build({outer}, {wrapped}={target})")
            if key in self.optimizer_from:
                lines += self._continuing(writer, key, target)
        return lines

    def _continuing(self, writer: Writer, key: Any, target: str) -> list[str]:
        (path, index), setup = self.optimizer_from[key], self._recipe.plan.optimizers[key]
        assert setup is not None
        given = [
            target,
            writer.setting("optimizer_from", "str", path),
            literal(list(setup.arguments)),
        ]
        given += ["by_group=True"] * bool(setup.grouping and setup.grouping.is_explicit)
        given += [f"index={index}"] * bool(index)
        return [
            'if self.trainer.state.fn == "fit" and not self.trainer.ckpt_path:',
            f"    continue_optimizer({', '.join(given)})",
        ]

    def _schedulers(self, writer: Writer) -> list[str]:
        members, optimizers = by_key(self._recipe.scheduler), by_key(self._recipe.optimizer)
        lines = [] if None in members else ["scheduler = {}"]
        for key, real in members.items():
            made = self._made(real)
            given = made.kwargs.get("optimizer")
            driven = [name for name, one in optimizers.items() if one is given]
            if not (driven or isinstance(given, dict)):
                raise NotPlainError(f"a `{type(real).__name__}` that drives another optimizer")
            optimizer = item("optimizer", driven[0] if driven else None)
            built = self._maker(writer, "scheduler", key, made, "optimizer", optimizer)
            lines.append(f"{item('scheduler', key)} = {built}")
        return lines

    def _made(self, real: Any) -> Made:
        made = self._origin(real)
        if (
            made is not None
            and getattr(made.factory, "__name__", "") == "get_from_params"
            and hasattr(real, "optimizer")
            and isinstance(real, Optimizer)
        ):
            settings = {
                name: one
                for name, one in made.kwargs.items()
                if name not in ("params", "base_optimizer_params")
            }
            return Made(type(real), (), {"optimizer": vars(real)["optimizer"], **settings}, real)
        if made is None or made.args:
            raise NotPlainError(f"a `{type(real).__name__}` that no config has made by keywords")
        return made

    def _maker(
        self, writer: Writer, part: str, key: Any, made: Made, keyword: str, given: str
    ) -> str:
        entry = self._encode.call(made, without={keyword: None})
        if key is not None:
            return f"build({writer.entry(part, key, entry)}, {keyword}={given})"
        kind, annotation = (
            (Optimizer, "OptimizerCallable")
            if part == "optimizer"
            else (LRScheduler, "LRSchedulerCallable")
        )
        if not suits_lightning_cli(made, kind, keyword):
            return f"build({writer.setting(part, 'dict', entry)}, {keyword}={given})"
        writer.init.append(f"self.make_{part} = {writer.argument(part, annotation, entry)}")
        return f"self.make_{part}({given})"

    def _parameters(self, writer: Writer, key: Any, real: Any, is_wrapped: bool) -> str:
        """The expression for them, which must give the very groups that the optimizer has."""
        setup = self._recipe.plan.optimizers.get(key)
        grouping = (setup and setup.grouping) or ParameterGrouping(layout="all")
        keys, model = grouping.models or (None,), self._recipe.model
        members = [model if name is None else model[name] for name in keys]
        named = [
            pair
            for member in members
            for one in by_key(member).values()
            for pair in one.named_parameters()
        ]
        layouts = {
            "all": [[one for _, one in named]],
            "trainable": [[one for _, one in named if one.requires_grad]],
            "by_bias": [
                [one for name, one in named if name.endswith("bias") == is_bias]
                for is_bias in (False, True)
            ],
            "per_tensor": [[one] for _, one in named],
        }
        held = [list(map(id, group["params"])) for group in real.param_groups]
        if held != [list(map(id, group)) for group in layouts[grouping.layout]]:
            raise NotPlainError("an optimizer whose parameters the project has chosen itself")
        sources = [item("self.model", name) for name in keys]
        if grouping.layout == "trainable":
            return "[weight for weight in self.model.parameters() if weight.requires_grad]"
        if grouping.layout == "by_bias":
            return "weights_and_biases(self.model)"
        if grouping.layout == "all" or (not is_wrapped and self._can_merge(writer, key, real)):
            self.merged |= {key} if len(held) > 1 else set()
            parts = [f"{source}.parameters()" for source in sources]
        else:
            layerwise = writer.setting("layerwise", "dict", self._encode(grouping.layerwise))
            decays = writer.setting("decay_biases", "bool", grouping.decays_biases)
            parts = [f"parameter_groups({source}, {layerwise}, {decays})" for source in sources]
        return parts[0] if len(parts) == 1 else f"[{', '.join(f'*{part}' for part in parts)}]"

    def _can_merge(self, writer: Writer, key: Any, real: Any) -> bool:
        """Where nothing tells a group for each tensor from one group, that is faster."""
        setup, handover = self._recipe.plan.optimizers[key], writer.handover
        options = [
            {name: repr(one) for name, one in group.items() if name != "params"}
            for group in real.param_groups
        ]
        is_default = all(
            repr(real.defaults.get(name)) == options[0][name]
            for name in options[0]
            if name == "weight_decay"
        )
        return (
            setup is not None
            and not (setup.grouping and setup.grouping.layerwise)
            and is_default
            and all(one == options[0] for one in options)
            and not any(
                own.clip and own.clip.covers == "each_group"
                for _, own in self._recipe.described(Optimization)
            )
            and not (
                handover.gives_optimizer or "optimizer" in handover.at_start or self.optimizer_from
            )
            and not (self.hooks.has("get_optimizer") or self.hooks.has("get_scheduler"))
            and not any(path.startswith(("optimizer", "scheduler")) for path in writer.paths)
        )
