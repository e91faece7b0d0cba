"""Each metric callback that a release from 19.06 to 21.12 has, through one loader's events."""

from types import SimpleNamespace

import probe
import torch
from catalyst import dl

from tables import metric_parts as data
from tables.metric_parts import CLASSES, PARTS, ROWS, during, first_of, gap, named

OUTPUTS = {
    "logits": data.logits,
    "scores": data.scores,
    "saturated": data.saturated,
    "maps": data.maps,
    "decisions": (data.logits > 0.5).long(),
    "guess": data.logits[:, 0],
}
INPUTS = {
    "labels": data.labels,
    "marks": data.marks,
    "masks": data.masks,
    "pixels": data.masks.argmax(1),
    "flag": data.marks[:, 0],
    "is_query": torch.arange(ROWS) % 3 == 0,
    "camera": torch.arange(ROWS) // 2 % 2,
}
NAMES = list("vwxyz")


def make_runner():
    """What metric callbacks read of any generation's runner or state."""
    runner = SimpleNamespace(loader_name="valid", loader_key="valid", loader_metrics={})
    runner.loader_batch_len, runner.loader_sample_len, runner.device = len(PARTS), ROWS, "cpu"
    runner.criterion = {"gap": gap}
    runner.engine = SimpleNamespace(
        sync_metrics=dict, sync_tensor=lambda it, mode: it, is_ddp=False, device="cpu"
    )

    def add_batch_value(name=None, value=None, metrics_dict=None):
        runner.batch_metrics.update(metrics_dict or {name: value})

    runner.metrics = runner.metric_manager = SimpleNamespace(
        add_batch_value=add_batch_value, epoch_values={"valid": runner.loader_metrics}
    )
    if during("20.8", "20.12"):
        queries = int(INPUTS["is_query"].sum())
        sizes = {"query_size": queries, "gallery_size": ROWS - queries}
        base = first_of("data.dataset.metric_learning").QueryGalleryDataset
        dataset = type("Items", (base,), {**sizes, "__getitem__": None})()
        runner.loaders = {"valid": SimpleNamespace(dataset=dataset)}
    return runner


def record(label, callback):
    runner = make_runner()
    callback.on_stage_start(runner)
    for parts in (PARTS[:1], PARTS):  # twice, to show that a new loader forgets
        callback.on_loader_start(runner)
        for part in parts:
            runner.input = runner.batch_in = {key: it[part] for key, it in INPUTS.items()}
            runner.output = runner.batch_out = {key: it[part] for key, it in OUTPUTS.items()}
            runner.batch, runner.batch_metrics = runner.input | runner.output, {}
            runner.batch_size = part.stop - part.start
            callback.on_batch_end(runner)
    callback.on_loader_end(runner)
    kind = [isinstance(callback, dl.Callback), int(callback.order) if during("19.9") else None]
    if during("21"):
        kind.append(sorted(name for name, it in runner.loader_metrics.items() if is_float32(it)))
    probe.record(label, [kind, *map(named, (runner.batch_metrics, runner.loader_metrics))])


def is_float32(value):
    return torch.is_tensor(value) and value.dtype == torch.float32


def of_2019(C):
    yield C.AccuracyCallback("labels", num_classes=CLASSES)
    yield C.MapKCallback("labels", num_classes=3)
    yield C.AUCCallback("marks")
    yield C.AUCCallback("marks", prefix="area", class_names=NAMES)
    if during("19", "19.10.2"):
        yield C.AUCCallback("flag", "guess")
    if during("19.10"):
        yield C.AccuracyCallback("marks", threshold=0.7, activation="Sigmoid")
    if during("19.12"):
        yield C.ClasswiseIouCallback("masks", "maps", num_classes=3, threshold=0.4)
        yield C.ClasswiseJaccardCallback("masks", "maps", "j", NAMES[:3], eps=0.5)


def pooled(C):
    kinds = [C.DiceCallback, C.IouCallback] + [C.F1ScoreCallback] * during("19", "20.10.1")
    for kind in kinds:
        yield kind("masks", "maps", eps=0.5)
        yield kind("masks", "maps", "empty", threshold=9, activation="none")


def bases_of_2020(C):
    class Doubled(dl.MetricCallback):
        if during("20.8"):

            def _compute_metric(self, output, input):
                return 2 * self._compute_metric_value(output, input)
        else:

            def _compute_metric(self, state):
                return 2 * self._compute_metric_value(state)

    yield Doubled("twice", gap, "marks", "scores", 0.25, power=2)
    yield dl.MetricCallback("gap", gap, {"marks": "left"}, {"scores": "right"}, multiplier=3)
    yield dl.MetricCallback("all", lambda guess, **rest: guess[0] * len(rest), None, "__all__")
    for names in (None, {0: "x", 2: "z"}, NAMES):
        yield C.MulticlassDiceMetricCallback("pixels", "maps", class_names=names)
    if during("20", "20.7"):
        both = lambda left, right: [gap(left, right), gap(right, left)]  # noqa: E731
        yield dl.MultiMetricCallback("gap", both, [3, "back"], "marks", multiplier=2)
    else:
        median = lambda logits, scores, marks, masks: {"/a": (logits * marks).median()}  # noqa: E731
        yield dl.LoaderMetricCallback("m", median, ["marks", "masks"], ["logits", "scores"], 2)
        yield dl.BatchMetricCallback("d", lambda a, b: {"": a.max(), "_b": b.sum()}, "marks")


def of_late_2020(C):
    yield C.AccuracyCallback("labels", topk_args=[2, 3], multiplier=100)
    yield C.AccuracyCallback(
        "labels", "logits", "top", *((2,) if during("20", "20.11") else ([2],))
    )
    yield C.MultiLabelAccuracyCallback("marks", threshold=0.7)
    yield C.CMCScoreCallback("logits", "labels", prefix="near", topk_args=[1, 3])
    for kind in (C.AUCCallback, C.AveragePrecisionCallback):
        yield kind("labels", "saturated")
        yield kind("marks", class_args=NAMES, multiplier=2)
    if during("20.12"):
        yield C.AUCCallback("labels", activation="Softmax", per_class=True)
        yield C.AveragePrecisionCallback("marks", per_class=True, class_args=NAMES)
        for kind in (C.PrecisionCallback, C.RecallCallback, C.F1ScoreCallback):
            yield kind("labels")
            yield kind("labels", per_class=True, eps=0.5)
        yield C.F1ScoreCallback("labels", beta=2)
        for kind in (C.DiceCallback, C.IouCallback):
            yield kind("masks", "maps")
            yield kind("masks", "maps", "hard", "none", True, threshold=0.4, multiplier=2)
        yield C.PerplexityCallback("labels", ignore_index=2)
    else:
        places = "contrib.callbacks.perplexity_metric", "contrib.dl.callbacks.perplexity_metric"
        yield first_of(*places).PerplexityMetricCallback("labels", ignore_index=2)


def of_2021():
    affixes = {"prefix": "a_", "suffix": "_z"}
    regions = {"weights": [0.1, 0.3, 0.6], "class_names": NAMES[:3], "threshold": 0.3}
    yield dl.CriterionCallback("scores", "marks", "loss", "gap")
    if during("21.3.1"):
        yield dl.CriterionCallback({"scores": "right"}, {"marks": "left"}, "loss", "gap", "a_")
    yield dl.FunctionalMetricCallback("scores", "marks", gap, "gap")
    yield dl.AccuracyCallback("logits", "labels", topk_args=[3, 1], **affixes)
    yield dl.AccuracyCallback("logits", "labels", num_classes=CLASSES, log_on_batch=False)
    yield dl.MultilabelAccuracyCallback("logits", "marks", threshold=0.0, **affixes)
    yield dl.PrecisionRecallF1SupportCallback("logits", "labels", CLASSES, zero_division=1)
    yield dl.MultilabelPrecisionRecallF1SupportCallback("decisions", "marks", CLASSES, 1, False)
    yield dl.AUCCallback("saturated", "marks", *(["a_"] if during("21", "21.10") else [True]))
    yield dl.AUCCallback("logits", "labels", **affixes)
    for kind in (dl.HitrateCallback, dl.MAPCallback, dl.MRRCallback, dl.NDCGCallback):
        yield kind("logits", "marks", topk_args=(1, 3), **affixes)
    yield dl.IOUCallback("maps", "masks", **regions, **affixes)
    yield dl.DiceCallback("scores", "marks", log_on_batch=False)
    yield dl.TrevskyCallback("maps", "masks", 0.3, 1.5, **regions)
    yield dl.CMCScoreCallback("logits", "labels", "is_query", topk_args=(1, 2), **affixes)
    if during("21.4"):
        yield dl.ReidCMCScoreCallback("logits", "labels", "camera", "is_query", (1, 3), **affixes)
    if during("21.9"):
        yield dl.R2SquaredCallback("guess", "flag", **affixes)


def callbacks():
    if during("21"):
        yield from of_2021()
        return
    C = first_of("callbacks.metrics" if during("20.10") else "dl.callbacks.metrics")
    yield from of_late_2020(C) if during("20.8") else of_2019(C)
    if during("19", "20.11"):
        yield from pooled(C)
    if during("19.11"):
        yield C.PrecisionRecallF1ScoreCallback("marks", class_names=NAMES, threshold=0.85)
    if during("20.3"):
        yield from bases_of_2020(C)


for number, each in enumerate(callbacks()):
    record(f"row {number}", each)
