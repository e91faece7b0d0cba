"""Building a stage from its experiment. The private names are ones that users override."""

from typing import Any

from bridge.generations.common.loaders import validate_loaders
from bridge.generations.v20 import resuming
from bridge.generations.v20.callback import CallbackScope
from bridge.generations.v20.components import filter_callbacks_by_node, process_components
from bridge.generations.v20.release import quirks
from bridge.generations.v20.state import State
from bridge.runtime.events import sort_by_order
from bridge.utils.seeding import set_global_seed

_PARTS = ("model", "criterion", "optimizer", "scheduler", "device")


def stage_params_of(experiment: Any, stage: str) -> dict[str, Any]:
    read = experiment.get_state_params if quirks().has_state else experiment.get_stage_params
    return dict(read(stage))


class StagePreparation:
    """Mixin of the runner. Each step starts from the experiment's seed."""

    _state_fn: Any = State
    _imposed_epochs: int | None = None
    experiment: Any

    def _prepare_for_stage(self, stage: str) -> None:
        if not quirks().loaders_come_first:
            self._build_stage(stage)

    def _build_loaders(self, stage: str) -> Any:
        set_global_seed(self.experiment.initial_seed)
        return validate_loaders(self.experiment.get_loaders(stage=stage))

    def _build_stage(self: Any, stage: str, **more: Any) -> None:
        experiment = self.experiment
        experiment._unsaved = self._unsaved
        given = {} if quirks().has_state else {"experiment": experiment, "device": self.device}
        set_global_seed(experiment.initial_seed)
        built = self._get_experiment_components(stage=stage, **given)
        parts = dict(zip(_PARTS, built, strict=True))
        parts["model"] = self._host.parallelize(parts["model"])
        set_global_seed(experiment.initial_seed)
        if quirks().has_state:
            self.model, self.device = parts["model"], parts["device"]
            callbacks = self._get_callbacks(stage)
            set_global_seed(experiment.initial_seed)
            self.state = self._get_state(stage=stage, callbacks=callbacks, **parts)
        else:
            callbacks = self._get_experiment_callbacks(experiment=experiment, stage=stage)
            self._prepare_inner_state(**self._fields_of(stage, callbacks) | parts | more)
        self.state._host, self.state._unsaved = self._host, self._unsaved
        resuming.resume_without_callback(self.state)

    def _get_experiment_components(
        self: Any, experiment: Any = None, stage: Any = None, device: Any = None
    ) -> tuple[Any, ...]:
        if experiment is None or isinstance(experiment, str):  # until 20.05.1: the stage alone
            experiment, stage, device = self.experiment, stage or experiment, self.device
        if quirks().has_state:
            model = experiment.get_model(stage)
            parts = model, *experiment.get_experiment_components(model, stage)
        elif quirks().builds_components_at_once:
            parts = experiment.get_experiment_components(stage)
        else:
            parts = experiment._build_components(stage, experiment.get_model(stage))
        model, criterion, optimizer, scheduler = parts
        settings = experiment.distributed_params
        return process_components(model, criterion, optimizer, scheduler, settings, device)

    @staticmethod
    def _get_experiment_callbacks(experiment: Any, stage: str) -> Any:
        return filter_callbacks_by_node(sort_by_order(experiment.get_callbacks(stage)))

    def _get_callbacks(self, stage: str) -> Any:
        return self._get_experiment_callbacks(self.experiment, stage)

    def _get_state(
        self,
        stage: str,
        model: Any,
        criterion: Any,
        optimizer: Any,
        scheduler: Any,
        device: Any,
        callbacks: Any,
    ) -> Any:
        parts = dict(zip(_PARTS, (model, criterion, optimizer, scheduler, device), strict=True))
        return self._state_fn(**self._fields_of(stage, callbacks) | parts)

    def _fields_of(self: Any, stage: str, callbacks: Any) -> dict[str, Any]:
        """The stage's settings, with what it takes over from the stage before."""
        fields, earlier = stage_params_of(self.experiment, stage), self.state
        fields |= resuming.resume_fields(self.experiment, stage, fields)
        if earlier is not None and fields.get("migrate_from_previous_stage", True):
            for key, callback in earlier.callbacks.items():
                if getattr(callback, "scope", None) == CallbackScope.experiment:
                    callbacks[key] = callback
            fields |= {name: getattr(earlier, name) for name in _lasting_counters()}
        if self._imposed_epochs is not None:
            fields["num_epochs"] = self._imposed_epochs
        return fields | {"stage": stage, "callbacks": sort_by_order(callbacks)}


def _lasting_counters() -> tuple[str, ...]:
    if not quirks().counters_span_stages:
        return ()
    nominal = () if quirks().counts_real_samples else ("global_step",)
    return "global_epoch", "global_batch_step", "global_sample_step", *nominal
