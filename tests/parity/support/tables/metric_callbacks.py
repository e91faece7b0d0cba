"""Each metric callback, with arguments off their defaults, through one loader's events."""

from types import SimpleNamespace

import catalyst
import probe
import torch
from catalyst import dl

torch.manual_seed(9)
ROWS, CLASSES = 21, 4
logits = torch.randn(ROWS, CLASSES)
DATA = {
    "logits": logits,
    "scores": logits.sigmoid(),
    "decisions": (logits > 0.5).long(),
    "labels": torch.arange(ROWS) % 3,
    "marks": (torch.rand(ROWS, CLASSES) < 0.4).float(),
    "maps": torch.rand(ROWS, 3, 2, 2),
    "masks": (torch.rand(ROWS, 3, 2, 2) < 0.5).float(),
    "guess": logits[:, 0],
    "amount": logits[:, 0] + logits[:, 1],
    "is_query": torch.arange(ROWS) % 4 == 0,
    "camera": torch.arange(ROWS) // 2 % 2,
}
BATCHES = [{key: it[a:b] for key, it in DATA.items()} for a, b in ((0, 9), (9, 16), (16, ROWS))]


def named(values):
    """As a list, so that an extra name is a difference."""
    return [[name, values[name]] for name in sorted(values)]


def gap(left, right, power=1):
    return (left - 2 * right).abs().pow(power).mean()


def through_runner(callback):
    engine = SimpleNamespace(
        mean_reduce_ddp_metrics=dict, use_fp16=False, distributed_type=None, num_processes=1
    )
    runner = SimpleNamespace(engine=engine, criterion={"gap": gap}, loader_metrics={})
    runner.loader_batch_len, runner.loader_sample_len = len(BATCHES), ROWS
    callback.on_experiment_start(runner)
    for batches in (BATCHES[:1], BATCHES):
        callback.on_loader_start(runner)
        for batch in batches:
            runner.batch, runner.batch_size, runner.batch_metrics = batch, len(batch["labels"]), {}
            callback.on_batch_end(runner)
    callback.on_loader_end(runner)
    values = [named(runner.batch_metrics), named(runner.loader_metrics)]
    probe.record(type(callback).__name__, [int(callback.order), *values])


def through_state(callback):
    of_batch, of_loader = {}, {}

    def add_batch_value(name=None, value=None, metrics_dict=None):
        of_batch.update({key: float(it) for key, it in (metrics_dict or {name: value}).items()})

    metrics = SimpleNamespace(add_batch_value=add_batch_value, epoch_values={"valid": of_loader})
    state = SimpleNamespace(metrics=metrics, loader_name="valid")
    for batches in (BATCHES[:1], BATCHES):
        callback.on_loader_start(state)
        for batch in batches:
            state.input = {key: batch[key] for key in ("labels", "marks", "masks")}
            state.output = {key: batch[key] for key in ("logits", "maps")}
            callback.on_batch_end(state)
    callback.on_loader_end(state)
    probe.record(type(callback).__name__, [int(callback.order), named(of_batch), named(of_loader)])


def new_callbacks():
    affixes = {"prefix": "a_", "suffix": "_z"}
    per_class = {"compute_per_class_metrics": True}
    regions = {"weights": [0.1, 0.3, 0.6], "class_names": ["x", "y", "z"], "threshold": 0.3}
    yield dl.CriterionCallback("scores", "marks", "loss", criterion_key="gap", **affixes)
    yield dl.CriterionCallback({"scores": "right"}, {"marks": "left"}, "loss", "gap")
    yield dl.FunctionalMetricCallback("scores", "marks", gap, "gap", log_on_batch=False, **affixes)
    yield dl.FunctionalMetricCallback(["scores"], ["marks"], lambda marks, scores: 0.5, "half")
    yield dl.AccuracyCallback("logits", "labels", topk=[3, 2], log_on_batch=False, **affixes)
    yield dl.AccuracyCallback("logits", "labels", num_classes=CLASSES)
    yield dl.MultilabelAccuracyCallback("logits", "marks", threshold=0.0, **affixes)
    yield dl.PrecisionRecallF1SupportCallback("logits", "labels", zero_division=1, **per_class)
    yield dl.MultilabelPrecisionRecallF1SupportCallback("decisions", "marks", CLASSES, 1, False)
    yield dl.AUCCallback("scores", "marks", **per_class, **affixes)
    yield dl.R2SquaredCallback("guess", "amount", **affixes)
    for kind in (dl.HitrateCallback, dl.MAPCallback, dl.MRRCallback, dl.NDCGCallback):
        yield kind("logits", "marks", topk=(1, 3), **affixes)
    yield dl.NDCGCallback("logits", "marks", log_on_batch=False)
    yield dl.IOUCallback("maps", "masks", **regions, **per_class, **affixes)
    yield dl.DiceCallback("maps", "masks", class_dim=2, log_on_batch=False, **per_class)
    yield dl.TrevskyCallback("maps", "masks", 0.3, 1.5, **regions, **per_class, **affixes)
    yield dl.CMCScoreCallback("logits", "labels", "is_query", topk=(1, 2), **affixes)
    yield dl.ReidCMCScoreCallback("logits", "labels", "camera", "is_query", (1, 3), **affixes)


def old_callbacks():
    from catalyst.dl.callbacks.metrics import PrecisionRecallF1ScoreCallback

    def gaps(outputs, targets, powers, scale):
        return [scale * gap(outputs, targets, float(power)) for power in powers]

    yield dl.MetricCallback("gap", gap, "marks", power=2)
    yield dl.MultiMetricCallback("gap", gaps, [1, 0.5, "2"], "marks", scale=3)
    yield dl.AccuracyCallback("labels", prefix="top", num_classes=CLASSES)
    yield dl.AccuracyCallback("marks", accuracy_args=[2, 3], threshold=0.7, activation="Sigmoid")
    yield dl.MapKCallback("labels", prefix="rank", map_args=[2, 4])
    yield dl.AUCCallback("marks", prefix="area", class_names=list("wxyz"), activation="Softmax")
    yield dl.AUCCallback("marks")
    yield PrecisionRecallF1ScoreCallback("marks", num_classes=CLASSES, threshold=0.3)
    yield PrecisionRecallF1ScoreCallback("marks", class_names=list("wxyz"), activation="none")
    for kind in (dl.DiceCallback, dl.IouCallback, dl.JaccardCallback, dl.F1ScoreCallback):
        yield kind("masks", "maps")
        yield kind("masks", "maps", "hard", eps=0.5, threshold=0.3, activation="none")
    yield dl.F1ScoreCallback("marks", beta=2)


if catalyst.__version__.startswith("19"):
    for each in old_callbacks():
        through_state(each)
else:
    for each in new_callbacks():
        through_runner(each)
