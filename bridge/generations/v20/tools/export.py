"""Writing a traced or quantized model beside the checkpoints."""

import copy
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import torch

from bridge.callbacks.packing import load_weights
from bridge.callbacks.ranking import BestScore
from bridge.callbacks.store import describe_load
from bridge.contrib.checks import check_choice
from bridge.descriptions.decisions import Export
from bridge.generations.v20.callback import Callback, CallbackOrder
from bridge.generations.v20.callbacks.saving import ends_on_last
from bridge.generations.v20.resuming import path_of
from bridge.generations.v20.state import StageFields
from bridge.generations.v20.utils.exporting import save_quantized_model, trace_model_from_runner
from bridge.generations.v20.view import View
from bridge.notices import notify
from bridge.runtime.checkpoints.io import load_checkpoint
from bridge.utils.comparison import MetricHandler
from bridge.utils.export import quantize_model, quantizing_options
from bridge.utils.tracing import get_trace_name, save_traced_model


class _ExportingCallback(BestScore, Callback, ABC):
    """Exports once after the stage, or else after each epoch (`last`) or each better one."""

    def __init__(
        self,
        metric: str,
        minimize: bool,
        min_delta: float,
        mode: str,
        do_once: bool,
        out_dir: str | Path | None,
        out_model: str | Path | None,
    ) -> None:
        super().__init__(CallbackOrder.external)
        check_choice("mode", mode, ("best", "last"))
        self.metric, self.mode, self.do_once = metric, mode, do_once
        self.is_better = MetricHandler(minimize, min_delta)
        self.best_score: float | None = None
        self.out_dir = None if out_dir is None else Path(out_dir)
        self.out_model = None if out_model is None else Path(out_model)

    @abstractmethod
    def _export(self, runner: StageFields) -> None: ...

    def _is_best(self, runner: StageFields) -> bool:
        run = View(runner)
        return run.has_validated() and self._record_score(run.score(self.metric))

    def on_stage_start(self, runner: StageFields) -> None:
        self.best_score = None

    def on_epoch_end(self, runner: StageFields) -> None:
        if not self.do_once and (self.mode == "last" or self._is_best(runner)):
            self._export(runner)

    def on_stage_end(self, runner: StageFields) -> None:
        if self.do_once:
            self._export(runner)

    def _describe_export(self, name: str, **fields: Any) -> Export:
        """`name` is the file's path below the log folder, where no other place is given."""
        in_folder = self.out_dir and self.out_dir / Path(name).name
        return Export(
            path=str(self.out_model or in_folder or name),
            is_in_logdir=not (self.out_model or in_folder),
            of_best=self.mode == "best",
            after_epochs=not self.do_once,
            **fields,
        )

    def _destination(self, runner: StageFields) -> dict[str, Any]:
        own = {"out_dir": self.out_dir, "out_model": self.out_model}
        return {"logdir": runner.logdir, "checkpoint_name": self.mode, **own}


class TracingCallback(_ExportingCallback):
    """Traces `method_name` on the CPU, with the last batch's inputs that its arguments name."""

    def __init__(
        self,
        metric: str = "loss",
        minimize: bool = True,
        min_delta: float = 1e-6,
        mode: str = "best",
        do_once: bool = True,
        method_name: str = "forward",
        requires_grad: bool = False,
        opt_level: str | None = None,
        trace_mode: str = "eval",
        out_dir: str | Path | None = None,
        out_model: str | Path | None = None,
    ) -> None:
        super().__init__(metric, minimize, min_delta, mode, do_once, out_dir, out_model)
        check_choice("trace_mode", trace_mode, ("train", "eval"))
        if opt_level is not None:
            notify("TracingCallback, as in Catalyst, traces the model as it is, without opt_level.")
        self.method_name, self.trace_mode = method_name, trace_mode
        self.requires_grad = requires_grad
        self.opt_level = None

    def describe(self) -> Export:
        loads_best = self.do_once and self.mode == "best"
        how = self.method_name, self.trace_mode, self.requires_grad
        name = get_trace_name(*how, additional_string=self.mode)
        options = {
            "method": self.method_name != "forward" and self.method_name,
            "training": self.trace_mode == "train",
            "requires_grad": self.requires_grad,
        }
        return self._describe_export(
            f"trace/{name}",
            format="torchscript",
            options={key: value for key, value in options.items() if value},
            at_end=describe_load("best" if loads_best else None),
        )

    def _export(self, runner: StageFields) -> None:
        self._trace(runner)

    def _trace(self, runner: StageFields) -> None:
        how: dict[str, Any] = {
            "method_name": self.method_name,
            "mode": self.trace_mode,
            "requires_grad": self.requires_grad,
        }
        checkpoint = "best" if self.do_once and self.mode == "best" else None
        traced = trace_model_from_runner(runner, checkpoint, **how)
        save_traced_model(traced, **how, **self._destination(runner))
        if checkpoint is not None and not ends_on_last(runner):
            notify("TracingCallback, as in Catalyst, leaves the best epoch's weights in the model.")
            best = load_checkpoint(path_of(runner.logdir, "best"))
            load_weights(best, runner.model)


class DynamicQuantizationCallback(_ExportingCallback):
    """Writes the state dict of a dynamically quantized copy as `{mode}_quantized.pth`."""

    def __init__(
        self,
        metric: str = "loss",
        minimize: bool = True,
        min_delta: float = 1e-6,
        mode: str = "best",
        do_once: bool = True,
        qconfig_spec: Any = None,
        dtype: str | torch.dtype = torch.qint8,
        out_dir: str | Path | None = None,
        out_model: str | Path | None = None,
        backend: str | None = None,
    ) -> None:
        super().__init__(metric, minimize, min_delta, mode, do_once, out_dir, out_model)
        self.qconfig_spec, self.dtype = qconfig_spec, dtype
        if backend is not None:
            torch.backends.quantized.engine = backend

    def describe(self) -> Export:
        options = quantizing_options(self.qconfig_spec, self.dtype)
        name = f"quantized/{self.mode}_quantized.pth"
        return self._describe_export(name, format="quantized", options=options)

    def on_epoch_end(self, runner: StageFields) -> None:
        super().on_epoch_end(runner)
        is_best = getattr(runner, "is_best_valid", False) and View(runner).has_validated()
        if self.do_once and self.mode == "best" and is_best:
            notify("the quantized `best` is the best epoch; Catalyst quantized the last one")
            self._export(runner)

    def on_stage_end(self, runner: StageFields) -> None:
        # A stand-in that is silent on this has named no best epoch either.
        if self.mode == "last" or getattr(runner, "is_infer_stage", True):
            super().on_stage_end(runner)

    def _export(self, runner: StageFields) -> None:
        # A copy, since quantizing moves a model to the CPU.
        quantized = quantize_model(copy.deepcopy(runner.model), self.qconfig_spec, self.dtype)
        save_quantized_model(quantized, **self._destination(runner))
