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
from torch import nn

from bridge.errors import BridgeError
from bridge.notices import notify
from bridge.runtime import internals
from bridge.runtime.continuing import changes, kinds
from bridge.runtime.continuing.folder import AFRESH
from bridge.runtime.continuing.survey import Survey
from bridge.runtime.continuing.values import Decoder, Encoder
from bridge.runtime.data_parallel import unwrapped
from bridge.runtime.session import as_one_module
from bridge.runtime.stage import Stage
from bridge.runtime.stepping import optimizers_in
from bridge.utils.distributed import all_gather
from bridge.utils.introspection import is_ours


class StageState:
    """Made as a stage has started. `counters` are the runtime's own, by name."""

    def __init__(self, module: LightningModule, stage: Stage, logdir: str, counters: Any) -> None:
        self._module, self._trainer, self._stage = module, module.trainer, stage
        self._logdir, self._counters = logdir, counters
        self._device = self._trainer.strategy.root_device
        parts = {name: getattr(stage, name) for name in ("model", "optimizer", "scheduler")}
        parts["model"] = unwrapped(stage.model)
        holders = {"runner": stage.runner, "state": stage.state, "stage": stage}
        self._survey = Survey({**parts, "loaders": stage.loaders, **holders})
        self._layout = self._describe()

    def _describe(self) -> dict[str, str]:
        """What must be the same for a state to fit."""
        model = as_one_module(self._stage.model) or nn.Module()
        shapes = {
            f"the parameter `{name}`": "lazy" if nn.parameter.is_lazy(it) else str(list(it.shape))
            for name, it in model.named_parameters()
        }
        optimizers = [
            f"{type(it).__name__} of {len(it.param_groups)} groups"
            for it in optimizers_in(self._stage.optimizer)
        ]
        return {
            "the number of processes": str(self._trainer.world_size),
            "the optimizer": ", ".join(optimizers) or "none",
            **shapes,
        }

    def _shared_tensors(self) -> list[torch.Tensor]:
        model = as_one_module(self._stage.model) or nn.Module()
        weights = [it for it in model.parameters() if not nn.parameter.is_lazy(it)]
        tensors: list[Any] = [*weights, *(it.grad for it in weights)]
        for optimizer in optimizers_in(self._stage.optimizer):
            states = (optimizer.state.get(it) for it in weights)
            tensors += (it for state in states if isinstance(state, dict) for it in state.values())
        return [it for it in tensors if type(it) in (torch.Tensor, nn.Parameter)]

    # Saving

    def capture(self) -> dict[str, Any] | None:
        """Called on every rank. None if one has failed, which must not end the training."""
        shared, record, lightnings = [], None, {}
        try:
            shared, lightnings = self._shared_tensors(), self._lightnings_part()
            record = self._record(Encoder(self._survey, shared))
        except Exception as error:
            report_unkept(error)
        records = all_gather(record) if self._trainer.world_size > 1 else [record]
        if any(it is None for it in records):
            return None
        own = {"layout": self._layout, "logdir": self._logdir, "ranks": records}
        return lightnings | {"bridge": own | {"tensors": [it.data for it in shared]}}

    def _record(self, encoder: Encoder) -> dict[str, Any]:
        recorder = changes.Recorder(self._survey, encoder)
        natives = {}
        for callback in vars(self._trainer)["callbacks"]:
            try:
                natives[callback.state_key] = encoder.encode(callback.state_dict(), copies=True)
            except Exception:
                recorder.lost.append(f"{type(callback).__name__}.state_dict()")
        scaler = getattr(self._trainer.precision_plugin, "scaler", None)
        users = (it.value for it in recorder.altered if hasattr(type(it.value), "on_epoch_end"))
        return {
            "changes": recorder.changes,
            "lost": recorder.lost,
            "without_state_dict": sorted({type(it).__name__ for it in users if _is_guessed(it)}),
            "callbacks": natives,
            "scaler": None if scaler is None else scaler.state_dict(),
            "generators": encoder.encode(_generator_states(self._device)),
            "counters": {name: it.state_dict() for name, it in self._counters.items()},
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
                f"model.{k}": it.data for k, it in named if not nn.parameter.is_lazy(it)
            },
            "optimizer_states": [_plain_state(it) for it in optimizers_in(self._stage.optimizer)],
            "lr_schedulers": [],
        }

    # Restoring

    def restore(self, state: dict[str, Any]) -> None:
        own = state["bridge"]
        self._refuse_other_layout(own["layout"])
        record = own["ranks"][self._trainer.global_rank]
        relocate = _relocation(own["logdir"], self._logdir)
        decoder = Decoder(self._survey, record["made"], own["tensors"], self._device, relocate)
        lost = record["lost"] + changes.apply(record["changes"], self._survey, decoder)
        for callback in vars(self._trainer)["callbacks"]:
            if saved := decoder.decode(record["callbacks"].get(callback.state_key)):
                callback.load_state_dict(saved)
        scaler = getattr(self._trainer.precision_plugin, "scaler", None)
        if scaler is not None and record["scaler"]:
            scaler.load_state_dict(record["scaler"])
        for name, counter in self._counters.items():
            counter.load_state_dict(record["counters"][name])
        internals.set_progress(self._trainer, own["epoch"], state["global_step"])
        _set_generator_states(decoder.decode(record["generators"]), self._device)
        _report(lost, record["without_state_dict"])

    def _refuse_other_layout(self, then: dict[str, str]) -> None:
        for name in {**then, **self._layout}:
            was, now = (it.get(name, "absent") for it in (then, self._layout))
            if was != now:
                problem = f"the run cannot go on: {name} was {was}, and is now {now}"
                raise BridgeError(problem, where=self._logdir, fix=f"undo that change, or {AFRESH}")


def report_unkept(error: Exception) -> None:
    notify(f"this epoch's state cannot be kept for --continue: {error!r}")


def _is_guessed(callback: Any) -> bool:
    kind = type(callback)
    return not (is_ours(kind) or kinds.builds_on_ours(kind) or kinds.has_state_dict(kind))


def _report(lost: list[str], without_state_dict: list[str]) -> None:
    if lost:
        notify(
            f"this state could not be restored, so the run may differ from an undisturbed one: "
            f"{', '.join(dict.fromkeys(lost))}. A callback can keep it with `state_dict` and "
            "`load_state_dict`"
        )
    if without_state_dict:
        notify(
            f"without a `state_dict`, only the attributes of {', '.join(without_state_dict)} "
            "are restored, and no state that is kept elsewhere"
        )


def _plain_state(optimizer: Any) -> dict[str, Any]:
    """As `Optimizer.state_dict` has it, without calling an override or holding an object."""
    members = [it for group in optimizer.param_groups for it in group["params"]]
    numbers = {id(it): number for number, it in enumerate(members)}
    states = {numbers[id(key)]: it for key, it in optimizer.state.items() if id(key) in numbers}
    return {
        "state": {key: _plain(it) for key, it in states.items() if isinstance(it, dict)},
        "param_groups": [
            _plain(group) | {"params": [numbers[id(it)] for it in group["params"]]}
            for group in optimizer.param_groups
        ],
    }


def _plain(entries: dict[Any, Any]) -> dict[Any, Any]:
    def is_plain(value: Any) -> bool:
        if type(value) is tuple:
            return all(map(is_plain, value))
        return type(value) in (*kinds.PLAIN - {bytes}, torch.Tensor, np.float64)

    return {key: it for key, it in entries.items() if is_plain(key) and is_plain(it)}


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


def _relocation(then: str, now: str) -> Callable[[str], str]:
    """A copy of a run must not prune the checkpoints of the original."""
    spellings = [(os.path.join(then, ""), now), (os.path.join(Path(then), ""), str(Path(now)))]

    def relocate(text: str) -> str:
        for old, new in spellings if then != now else ():
            if text.startswith(old):
                return os.path.join(new, text.removeprefix(old))
        return text

    return relocate
