"""The methods by which a project's experiment or runner builds a stage's parts itself."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from bridge.migration.configs.encoding import Encoder
from bridge.migration.draft import LEAVE_OUT, Obstacle
from bridge.migration.generating import Writer
from bridge.migration.generating.adapter import Adapter
from bridge.migration.generating.form import only_calls_base, stands_alone
from bridge.migration.generating.own_code import base_obstacles
from bridge.migration.generating.rewritten import OwnStep
from bridge.migration.generating.writer import keywords
from bridge.migration.observing.definitions import place_of, statements_of
from bridge.migration.observing.recipe import Recipe

_OF_DATA = {"get_datasets", "get_transforms", "get_loaders"}
_OF_MODULE = {"get_model", "_postprocess_model_for_stage", "get_criterion", "get_callbacks"}
_REPLAYED = {*_OF_DATA, *_OF_MODULE, "get_optimizer", "get_scheduler"}
_OBSERVED = re.compile(r"get_(stage_len|engine|loggers|trial|sta[tg]e_params)")
_OLD_CHECKPOINT = re.compile(r"checkpoints(/(best|last)(_full)?\.pth)?/?$")


class Hooks:
    """Those of the experiment, or from 21.x on of the runner."""

    def __init__(self, recipe: Recipe, encoder: Encoder) -> None:
        self._recipe, self._encoder = recipe, encoder
        self.is_runner = recipe.plan.state.style == "shared_batch"
        self.own = recipe.own_runner if self.is_runner else recipe.own_experiment
        self.needs_base = self.own is not None and not stands_alone(self.own)

    def has(self, name: str) -> bool:
        return self._recipe.hook_call(name) is not None

    def extends(self, name: str) -> bool:
        """Whether the config's own part is built, be it for the user's method to work on."""
        asks_base = self.own is not None and name in self.own.usage.of_base
        return not self.has(name) or asks_base or self._is_given_part(name)

    def _is_given_part(self, name: str) -> bool:
        """It has been rewritten to take the config's part as an argument."""
        return self.own is not None and name not in self.own.methods

    def uses(self, *names: str) -> bool:
        return self.own is not None and not self.own.usage.of_self.keys().isdisjoint(names)

    @property
    def reads_config(self) -> bool:
        constructor = self.own and self.own.methods.get("__init__")
        is_given = bool(constructor) and not only_calls_base(constructor)
        return is_given or self.uses("_config", "_stage_config", "hparams")

    def holder(self, imports: set[str], module: str = "self") -> str:
        """The expression for the object, given that for the LightningModule."""
        assert self.own is not None
        if self.is_runner and any(self._recipe.described(OwnStep)):
            return module
        if self.needs_base:
            return f"{module}.{'run' if self.is_runner else 'experiment'}"
        return f"{self.imported(imports)}()"

    def imported(self, imports: set[str]) -> str:
        assert self.own is not None
        module, _, name = self._encoder.path(type(self.own.instance)).rpartition(".")
        imports.add(f"from {module} import {name}")
        return name

    def replay(self, name: str, holder: str, stage: str, other: str = "") -> str:
        """The call as Catalyst made it. `other` is its argument beside the stage's name."""
        call = self._recipe.hook_call(name)
        assert call is not None

        def expression(value: Any) -> str:
            return stage if isinstance(value, str) else other

        named = keywords((key, expression(value)) for key, value in call.kwargs.items())
        return f"{holder}.{name}({', '.join([*map(expression, call.args), *named])})"

    def through(
        self, writer: Writer, part: str, configured: str | None, other: str = ""
    ) -> tuple[list[str], str]:
        """The statements that offer the config's part to `get_{part}`, and the call of that."""
        holder = self.holder(writer.imports)
        if configured and self._is_given_part(f"get_{part}"):
            return [], self.replay(f"get_{part}", holder, stage_of(writer), configured)
        offer = [f'{holder}.configured["{part}"] = {configured}'] if configured else []
        return offer, self.replay(f"get_{part}", holder, stage_of(writer), other)

    def old_settings(self, config: Mapping[str, Any], logdir: Any) -> dict[str, Any]:
        if self.own is None:
            return {}
        instance, given = self.own.instance, {"config": config} if self.reads_config else {}
        known = {
            name: getattr(instance, name)
            for name in ("stages", "stages_config", "initial_seed")
            if hasattr(instance, name)
        }
        wanted = self.own.usage.of_self.keys() | {
            path.partition(".")[2] for own in self._recipe.own_callbacks for path in own.usage.paths
        }
        return given | {
            name: value for name, value in (known | {"logdir": logdir}).items() if name in wanted
        }

    def obstacles(self, adapter: Adapter) -> Iterator[Obstacle]:
        own = self.own
        if own is None:
            return
        if self.needs_base and not self.is_runner:
            yield from base_obstacles(own, adapter, is_runner=False)
        called = [call.name for call in self._recipe.hook_calls]
        for name in dict.fromkeys(name for name in called if name in own.methods):
            is_known = name in _REPLAYED or _OBSERVED.fullmatch(name) or not hasattr(own.base, name)
            wraps_loaders = name == "get_loaders" and self.extends(name)
            keeps_model = name == "get_model" and "self.model" in " ".join(
                statements_of(own.methods[name])
            )
            if not is_known or wraps_loaders or keeps_model:
                yield Obstacle(f"`{own.name}.{name}`", LEAVE_OUT, place_of(own.methods[name]))
        for name, setters in own.usage.set_on_self.items():
            by_data = any(
                own.usage.reaching(setter) & _OF_DATA for setter in setters - {"__init__"}
            )
            readers = {
                way for one in own.usage.callers.get(name, ()) for way in own.usage.reaching(one)
            }
            if by_data and readers & _OF_MODULE:
                what = f"`{name}`, which `{own.name}` sets with the data and reads for the model"
                yield Obstacle(what, LEAVE_OUT, own.usage.of_self[name])
        for text in sorted(filter(_OLD_CHECKPOINT.search, own.usage.texts)):
            if self.uses("logdir", "_logdir") and self._recipe.plan.name:
                yield Obstacle(
                    f"`{text}`, which `{own.name}` looks for",
                    LEAVE_OUT,
                    place_of(type(own.instance)),
                )


def stage_of(writer: Writer) -> str:
    if "stage" not in writer.arguments:
        writer.argument("stage", "str", writer.recipe.plan.name)
    return "self.hparams.stage"
