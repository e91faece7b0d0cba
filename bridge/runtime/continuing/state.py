"""A stage between two epochs as a Lightning checkpoint."""

import os
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.callbacks import Timer
from torch import nn

from bridge.base.distributed import all_gather
from bridge.base.secrets import Secrets
from bridge.runtime import internals
from bridge.runtime.components import as_one_module, optimizers_in
from bridge.runtime.continuing import changes, kinds
from bridge.runtime.continuing.decoding import Decoder
from bridge.runtime.continuing.encoding import CannotKeepError, Encoder
from bridge.runtime.continuing.format1 import Format1Decoder
from bridge.runtime.continuing.snapshot import Snapshot
from bridge.runtime.data_parallel import unwrapped
from bridge.runtime.stage import Stage
from bridge.utils.optimizers import stepped_by


class StageState:
    """Made as a stage has started. `counters` are the runtime's own, by name."""

    def __init__(
        self,
        module: LightningModule,
        stage: Stage,
        counters: Any,
        secrets: Callable[[], Secrets],
        with_callbacks: bool = True,
    ) -> None:
        self._with_callbacks = with_callbacks
        self._trainer, self._stage = module.trainer, stage
        self._counters, self._secrets = counters, secrets
        self._device = self._trainer.strategy.root_device
        roots = {
            "model": unwrapped(stage.model),
            "optimizer": stage.optimizer,
            "scheduler": stage.scheduler,
            "loaders": stage.loaders,
            "criterion": getattr(stage.state, "criterion", None),
            "callbacks": stage.callbacks,
            "runner": stage.runner,
            "state": stage.state,
            "stage": stage,
        }
        self.changed_globals: list[str] = []
        """As of the last capture: see `Fingerprint`."""
        self.snapshot = Snapshot(roots, secrets().mask)

    @property
    def _lightning_callbacks(self) -> list[Any]:
        """A time limit counts for each process anew, or a run that it has cut could not go on."""
        callbacks = internals.callbacks_of(self._trainer) if self._with_callbacks else []
        return [callback for callback in callbacks if not isinstance(callback, Timer)]

    def _shared_tensors(self) -> list[torch.Tensor]:
        model = as_one_module(self._stage.model) or nn.Module()
        weights = [
            parameter for parameter in model.parameters() if not nn.parameter.is_lazy(parameter)
        ]
        tensors: list[Any] = [*weights, *(weight.grad for weight in weights)]
        for optimizer in optimizers_in(self._stage.optimizer):
            states = (optimizer.state.get(weight) for weight in weights)
            tensors += (
                value for state in states if isinstance(state, dict) for value in state.values()
            )
        return [tensor for tensor in tensors if type(tensor) in (torch.Tensor, nn.Parameter)]

    # Saving

    def capture(self) -> dict[str, Any]:
        """Called on every rank. A failure must not end the training."""
        try:
            shared, lightnings = self._shared_tensors(), self._lightnings_part()
            record = self._record(Encoder(self.snapshot, shared, self._secrets()))
        except Exception as error:
            shared, lightnings, record = [], {}, _failed_record(error)
        records = all_gather(record) if self._trainer.world_size > 1 else [record]
        own = {"ranks": records, "global_step": self._trainer.global_step}
        return lightnings | {"bridge": own | {"tensors": [tensor.data for tensor in shared]}}

    def _record(self, encoder: Encoder) -> dict[str, Any]:
        recorder = changes.ChangeRecorder(self.snapshot, encoder)
        natives, self.changed_globals = {}, sorted(recorder.changed_globals)
        for callback in self._lightning_callbacks:
            try:
                natives[callback.state_key] = encoder.encode(callback.state_dict(), copies=True)
            except Exception:
                recorder.lost.append(f"{type(callback).__name__}.state_dict()")
        scaler = getattr(self._trainer.precision_plugin, "scaler", None)
        return {
            "changes": recorder.changes,
            "lost": recorder.lost,
            "callbacks": natives,
            "scaler": None if scaler is None else scaler.state_dict(),
            "generators": encoder.encode(_generator_states(self._device)),
            "counters": {name: counter.state_dict() for name, counter in self._counters.items()},
            "made": encoder.made,
        }

    def _lightnings_part(self) -> dict[str, Any]:
        """For `load_from_checkpoint` and other readers. It shares its tensors with the rest."""
        model = as_one_module(self._stage.model) or nn.Module()
        named = [*model.named_parameters(), *model.named_buffers()]
        return {
            "epoch": self._trainer.current_epoch,
            "global_step": self._trainer.global_step,
            "pytorch-lightning_version": lightning.__version__,
            "state_dict": {
                f"model.{k}": tensor.data for k, tensor in named if not nn.parameter.is_lazy(tensor)
            },
            "optimizer_states": [
                _plain_state(optimizer) for optimizer in optimizers_in(self._stage.optimizer)
            ],
            "lr_schedulers": [],
        }

    # Restoring

    def restore(
        self, state: dict[str, Any], epochs_done: int, relocate: Callable[[str], str] = str
    ) -> list[str]:
        """Returns the names of what could not be put back."""
        own = state["bridge"]
        record = own["ranks"][self._trainer.global_rank % len(own["ranks"])]
        if "changes" not in record:
            return list(record["lost"])
        kind = Format1Decoder if own["format_version"] == 1 else Decoder
        tensors = own["tensors"]
        decoder = kind(
            self.snapshot, record["made"], tensors, self._device, self._secrets(), relocate
        )
        lost = record["lost"] + changes.apply(record["changes"], decoder)
        for callback in self._lightning_callbacks:
            try:
                if saved := decoder.decode(record["callbacks"].get(callback.state_key)):
                    callback.load_state_dict(saved)
            except CannotKeepError:
                lost.append(f"{type(callback).__name__}.state_dict()")
        scaler = getattr(self._trainer.precision_plugin, "scaler", None)
        if scaler is not None and record["scaler"]:
            scaler.load_state_dict(record["scaler"])
        for name, counter in self._counters.items():
            counter.load_state_dict(record["counters"][name])
        internals.set_progress(self._trainer, epochs_done, (state | own)["global_step"])
        _set_generator_states(decoder.decode(record["generators"]), self._device)
        return lost


def failed_state(error: Exception) -> dict[str, Any]:
    """In place of one that cannot be saved, so that the run is refused and not begun anew."""
    return {"bridge": {"ranks": [_failed_record(error)], "tensors": []}}


def _failed_record(error: Exception) -> dict[str, Any]:
    return {"lost": [f"the whole state ({type(error).__name__})"]}


def lost_in(state: dict[str, Any]) -> list[str]:
    return [name for record in state["bridge"]["ranks"] for name in record["lost"]]


def _plain_state(optimizer: Any) -> dict[str, Any]:
    """As `Optimizer.state_dict` has it, without calling an override or holding an object."""
    members = list(stepped_by(optimizer))
    numbers = {id(member): number for number, member in enumerate(members)}
    states = {
        numbers[id(key)]: state for key, state in optimizer.state.items() if id(key) in numbers
    }
    return {
        "state": {key: _plain(state) for key, state in states.items() if isinstance(state, dict)},
        "param_groups": [
            _plain(group) | {"params": [numbers[id(parameter)] for parameter in group["params"]]}
            for group in optimizer.param_groups
        ],
    }


def _plain(entries: dict[Any, Any]) -> dict[Any, Any]:
    def is_plain(value: Any) -> bool:
        if type(value) is tuple:
            return all(map(is_plain, value))
        return type(value) in (*kinds.PLAIN - {bytes}, torch.Tensor, np.float64)

    return {key: value for key, value in entries.items() if is_plain(key) and is_plain(value)}


def _generator_states(device: torch.device) -> dict[str, Any]:
    states = {"python": random.getstate(), "numpy": np.random.get_state()}
    states["cpu"] = torch.get_rng_state()
    if device.type != "cpu":
        states[device.type] = torch.get_device_module(device).get_rng_state(device)
    return states


def _set_generator_states(states: dict[str, Any], device: torch.device) -> None:
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["cpu"])
    if device.type != "cpu" and device.type in states:
        torch.get_device_module(device).set_rng_state(states[device.type], device)


def relocation(then: str, now: str) -> Callable[[str], str]:
    """A copy of a run must not prune the checkpoints of the original."""
    spellings = [(os.path.join(then, ""), now), (os.path.join(Path(then), ""), str(Path(now)))]

    def relocate(text: str) -> str:
        for old, new in spellings if then != now else ():
            if text.startswith(old):
                return os.path.join(new, text.removeprefix(old))
        return text

    return relocate
