"""TorchScript tracing for 19.11.4 to 20.12, where a function passes the batch to the model."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from bridge.base.files import replacing
from bridge.errors import UsageError
from bridge.notices import notify
from bridge.utils.devices import Device
from bridge.utils.export import require_one_model, trace_call

_TRACER_OPTIONS = ("check_trace", "check_inputs", "check_tolerance", "strict")


class Tracer(nn.Module):
    """Replaces the model, and traces it on whatever it is called with."""

    def __init__(self, model: nn.Module, method_name: str) -> None:
        super().__init__()
        self.model = model
        self.method_name = method_name
        self.traces: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        """A runner may read the model's settings on the way to calling it."""
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(super().__getattr__("model"), name)

    def __getitem__(self, key: Any) -> Any:
        return self.model[key]  # type: ignore[index]

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        options = {name: kwargs.pop(name) for name in _TRACER_OPTIONS if name in kwargs}
        self.traces.append(trace_call(self.model, self.method_name, args, kwargs, **options))
        try:  # return what `forward` does, if it takes these arguments
            inspect.signature(self.model.forward).bind(*args, **kwargs)
        except TypeError:
            return getattr(self.model, self.method_name)(*args, **kwargs)
        return self.model(*args, **kwargs)


def set_mode(model: nn.Module, mode: str, requires_grad: bool) -> nn.Module:
    if mode not in ("train", "eval"):
        raise UsageError(f"mode must be 'train' or 'eval', not {mode!r}")
    require_one_model(model, "traced")
    return model.train(mode == "train").requires_grad_(bool(requires_grad))


def _notify_of_apex(opt_level: str | None) -> None:
    if opt_level is not None:
        notify(f"opt_level={opt_level!r} is for Apex, and has no effect on a traced model here")


def trace_model(
    model: nn.Module,
    predict_fn: Callable[..., Any],
    batch: Any = None,
    method_name: str = "forward",
    mode: str = "eval",
    requires_grad: bool = False,
    opt_level: str | None = None,
    device: Device = "cpu",
    predict_params: Mapping[str, Any] | None = None,
) -> Any:
    """Trace the call that `predict_fn(model, batch)` makes. The model keeps the new mode.

    As in Catalyst, moving the model and the batch to `device` is left to the caller.
    """
    if batch is None or predict_fn is None:
        raise UsageError("tracing needs a batch, and something that passes it to the model")
    _notify_of_apex(opt_level)
    tracer = Tracer(set_mode(model, mode, requires_grad), method_name)
    predict_fn(tracer, batch, **(predict_params or {}))
    if not tracer.traces:
        raise UsageError(
            "the prediction never called the model as a whole, so there is nothing to trace",
            fix="trace the part that it calls, or call that in the model's `forward`",
        )
    return tracer.traces[-1]


def get_trace_name(
    method_name: str,
    mode: str = "eval",
    requires_grad: bool = False,
    opt_level: str | None = None,
    additional_string: str | None = None,
) -> str:
    """Return a file name such as `traced-best-forward-in_train.pth`."""
    parts = (
        "traced",
        additional_string,
        method_name,
        "in_train" if mode == "train" else None,
        "with_grad" if requires_grad else None,
        None if opt_level is None else f"opt_{opt_level}",
    )
    return "-".join(str(part) for part in parts if part is not None) + ".pth"


def export_path(out_model: Any, out_dir: Any, logdir: Any, folder: str, name: str) -> Path:
    """Return `out_model`, else `out_dir/name`, else `logdir/folder/name`."""
    if out_model is not None:
        return Path(out_model)
    if out_dir is None and logdir is None:
        raise UsageError("there is nowhere to save", fix="give `logdir`, `out_dir` or `out_model`")
    return Path(logdir, folder, name) if out_dir is None else Path(out_dir, name)


def save_traced_model(
    model: Any,
    logdir: Any = None,
    method_name: str = "forward",
    mode: str = "eval",
    requires_grad: bool = False,
    opt_level: str | None = None,
    out_dir: Any = None,
    out_model: Any = None,
    checkpoint_name: str | None = None,
) -> None:
    """Write a trace, by default into `logdir/trace` under its `get_trace_name`."""
    name = get_trace_name(method_name, mode, requires_grad, opt_level, checkpoint_name)
    with replacing(export_path(out_model, out_dir, logdir, "trace", name)) as file:
        torch.jit.save(model, file)


def load_traced_model(model_path: Any, device: Device = "cpu", opt_level: str | None = None) -> Any:
    _notify_of_apex(opt_level)
    return torch.jit.load(str(model_path), map_location=device)
