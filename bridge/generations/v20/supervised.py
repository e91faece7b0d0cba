"""The runners that feed a model and name its outputs."""

from collections.abc import Mapping
from typing import Any

import torch

from bridge.generations.common.batches import name_members
from bridge.generations.common.supervised import KeyedForward, name_bare_input
from bridge.generations.v20.experiment import SupervisedExperiment
from bridge.generations.v20.release import quirks
from bridge.generations.v20.runner import Runner


class _ForwardingRunner(Runner):
    _experiment_fn: Any = SupervisedExperiment
    forward: Any

    def _name_batch(self, batch: Any) -> Any:
        raise NotImplementedError

    def _batch2device(self, batch: Any, device: Any) -> Any:
        return super()._batch2device(self._name_batch(batch), device)

    def _handle_device(self, batch: Any) -> Any:
        return super()._handle_device(self._name_batch(batch))

    def _handle_batch(self, batch: Mapping[str, Any]) -> None:
        self.state.output = self.forward(batch)

    @torch.no_grad()
    def predict_batch(self, batch: Any, **kwargs: Any) -> Any:
        return self.forward(self._to_device(batch), **kwargs)


class SupervisedRunner(KeyedForward, _ForwardingRunner):
    """Features in, logits out; `train` adds a callback for each component that has none."""

    def __init__(
        self,
        model: Any = None,
        device: Any = None,
        input_key: Any = "features",
        output_key: Any = "logits",
        input_target_key: str = "targets",
        experiment_fn: Any = None,
    ) -> None:
        keys = {
            "input_key": input_key,
            "output_key": output_key,
            "input_target_key": input_target_key,
        }
        if quirks().has_state or quirks().runner_hears_events:
            super().__init__(model, device, experiment_fn)
            SupervisedRunner._init(self, **keys)
        else:
            super().__init__(model, device, experiment_fn, **keys)

    def _init(  # type: ignore[override]
        self,
        input_key: Any = "features",
        output_key: Any = "logits",
        input_target_key: str = "targets",
    ) -> None:
        self.input_key, self.output_key, self.target_key = input_key, output_key, input_target_key
        self._choose_processing()

    def _model_keys(self) -> tuple[Any, Any]:
        return self.input_key, self.output_key

    def _target_name(self) -> str:
        return self.target_key

    def _name_batch(self, batch: Any) -> Any:
        return name_members(batch, self.input_key, self.target_key, self.model)

    def _handle_batch(self, batch: Mapping[str, Any]) -> None:
        super()._handle_batch(batch)
        name_bare_input(self, self.state)

    def _run_batch_train_step(self, batch: Mapping[str, Any]) -> None:
        super()._run_batch_train_step(batch)
        name_bare_input(self, self.state)


class _OneModel(KeyedForward):
    def __init__(self, model: Any, input_key: Any, output_key: Any) -> None:
        self.model, self._keys = model, (input_key, output_key)
        self._choose_processing()

    def _model_keys(self) -> tuple[Any, Any]:
        return self._keys


class MultiSupervisedRunner(_ForwardingRunner):
    """Feeds each model of a dict by its own keys, and gathers their outputs."""

    def __init__(
        self,
        model: Any = None,
        device: Any = None,
        models_keys: Mapping[str, Mapping[str, Any]] | None = None,
        experiment_fn: Any = None,
    ) -> None:
        super().__init__(model, device, experiment_fn)

        def chosen(kind: str, default: str) -> dict[str, Any]:
            return {name: keys.get(kind) or default for name, keys in (models_keys or {}).items()}

        self.input_key = chosen("input_key", "features")
        self.output_key = chosen("output_key", "logits")
        self.target_key = chosen("target_key", "targets")

    def _name_batch(self, batch: Any) -> Any:
        if not isinstance(batch, tuple | list):
            return batch
        pairs = (
            name_members(batch, key, self.target_key[name], self.model[name])
            for name, key in self.input_key.items()
        )
        return {key: value for pair in pairs for key, value in pair.items()}

    def forward(self, batch: Mapping[str, Any], **kwargs: Any) -> dict[str, Any]:
        outputs = {}
        for name, model in self.model.items():
            one = _OneModel(model, self.input_key[name], self.output_key[name])
            outputs.update(one.forward(batch, **kwargs))
        return outputs
