import random
from pathlib import Path

import numpy as np
import probe
import torch
from catalyst.dl import Callback, CallbackOrder

COUNTERS = "epoch", "stage_epoch", "step", "batch_size", "loader_len"
SETTINGS = (
    "stage",
    "num_epochs",
    "main_metric",
    "minimize_metric",
    "valid_loader",
    "verbose",
    "checkpoint_data",
    "device",
    "logdir",
    "phase",
    "loader_name",
    "input",
    "output",
    "loss",
    "lr",
    "momentum",
    "scheduler",
    "need_backward",
    "early_stop",
    "exception",
    "need_reraise_exception",
    "expdir",
    "seed",
    "ledger",
    "stop_after",
)


def draw():
    return [random.random(), np.random.rand(), torch.rand(1).item()]


def fields(state, names):
    return {name: getattr(state, name) for name in names}


class Inspector(Callback):
    def __init__(self):
        super().__init__(CallbackOrder.Metric)

    def on_stage_start(self, state):
        try:
            state.undeclared = 1
            frozen = False
        except TypeError:
            frozen = True
        probe.record(
            "stage_start",
            {
                **fields(state, COUNTERS + SETTINGS),
                "frozen": frozen,
                "logdir_is_path": isinstance(state.logdir, Path),
                "loggers": list(state.loggers),
                "reduction": state.criterion.reduction,
                "groups": len(state.optimizer.param_groups),
                "best": state.metrics.best_main_metric_value,
                "valid_values": state.metrics.valid_values,
                "random": draw(),
            },
        )

    def on_epoch_start(self, state):
        probe.record(
            "epoch_start",
            {
                **fields(state, COUNTERS + ("epoch_log", "stage_epoch_log")),
                "loaders_so_far": list(state.metrics.epoch_values),
                "random": draw(),
            },
        )

    def on_loader_start(self, state):
        probe.record(
            "loader_start",
            {
                **fields(state, COUNTERS + ("loader_name", "need_backward")),
                "training": state.model.training,
                "grad_enabled": torch.is_grad_enabled(),
                "random": draw(),
            },
        )

    def on_batch_start(self, state):
        state.timer.start("_timers/inspector")
        state.input["features"] = state.input["features"] - 0.3
        probe.record(
            "batch_start",
            {
                **fields(state, ("step", "batch_size", "loss")),
                "input": list(state.input),
                "targets": state.input["targets"][:4],
                "metrics": list(state.metrics.batch_values),
                "grad_enabled": torch.is_grad_enabled(),
            },
        )

    def on_batch_end(self, state):
        state.timer.stop("_timers/inspector")
        logits = state.output["logits"]
        rows = state.get_key("ledger", inner_key="rows") + len(logits)
        state.set_key(rows, "ledger", inner_key="rows")
        state.metrics.add_batch_value("rows", len(logits))
        state.metrics.add_batch_value(metrics_dict={"peak": logits.max()})
        probe.record(
            "batch_end",
            {
                "output": list(state.output),
                "shape": list(logits.shape),
                "requires_grad": logits.requires_grad,
                "loss": state.get_key("loss"),
                "metrics": state.metrics.batch_values,
                "timers": sorted(state.timer.elapsed),
            },
        )

    def on_loader_end(self, state):
        values = state.metrics.epoch_values[state.loader_name]
        values["rows_so_far"] = state.ledger["rows"]
        values["rows"] = -1  # the mean over the batches replaces this

    def on_epoch_end(self, state):
        metrics = state.metrics
        probe.record(
            "epoch_end",
            {
                **fields(state, COUNTERS),
                "names": sorted(metrics.epoch_values["train"]),
                "epoch_values": metrics.epoch_values,
                "valid_values": metrics.valid_values,
                "main": metrics.main_metric_value,
                "best": metrics.best_main_metric_value,
                "is_best": metrics.is_best,
            },
        )
        state.set_key(state.stage_epoch_log == state.stop_after, "early_stop")

    def on_stage_end(self, state):
        probe.record(
            "stage_end",
            {
                **fields(state, COUNTERS + ("early_stop", "ledger")),
                "weights": probe.fingerprint(state.model),
            },
        )
