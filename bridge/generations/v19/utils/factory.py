"""`UtilsFactory`, the namespace of helpers that 19.06.3 was the last to have."""

import os
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from bridge.generations.experiments.devices import assert_fp16_available
from bridge.generations.v19 import components
from bridge.generations.v19.data.datasets import get_loader
from bridge.utils import activations, devices, events, parameters


def get_activation_by_name(activation: str | None = None) -> Any:
    """An activation by the name of its `torch.nn` class, or by one of two older spellings."""
    older: dict[str | None, str] = {"sigmoid": "Sigmoid", "softmax2d": "Softmax2d"}
    return activations.get_activation_fn(older.get(activation, activation))


def _get_tflogger(logdir: str, name: str) -> SummaryWriter:
    return SummaryWriter(os.path.join(logdir, f"{name}_log"))


def _get_loggers(logdir: str, loaders: Iterable[str]) -> OrderedDict[str, SummaryWriter]:
    return OrderedDict((name, _get_tflogger(logdir, name)) for name in loaders)


class UtilsFactory:
    """Has each helper under both of the names that it had."""

    assert_fp16_available = staticmethod(assert_fp16_available)
    get_optimizable_params = staticmethod(parameters.get_optimizable_params)
    prepare_optimizable_params = get_optimizable_params
    create_loader = get_loader = staticmethod(get_loader)
    create_tflogger = get_tflogger = staticmethod(_get_tflogger)
    create_loggers = get_loggers = staticmethod(_get_loggers)
    prepare_device = get_device = staticmethod(devices.get_device)
    process_components = staticmethod(components.process_components)
    pack_checkpoint = staticmethod(components.pack_checkpoint)
    unpack_checkpoint = staticmethod(components.unpack_checkpoint)
    load_checkpoint = staticmethod(components.load_checkpoint)
    plot_metrics = staticmethod(events.plot_metrics)

    @staticmethod
    def prepare_model(model: Any) -> tuple[Any, Any]:
        placed, *_, device = components.process_components(model)
        return placed, device

    @staticmethod
    def save_checkpoint(
        logdir: str, checkpoint: Any, suffix: str = "", is_best: bool = False, is_last: bool = False
    ) -> str:
        return components.save_checkpoint(
            checkpoint=checkpoint, logdir=logdir, suffix=suffix, is_best=is_best, is_last=is_last
        )
