"""The metric functions, meters and metric objects that changed between 19.06 and 21.12."""

import numpy as np
import probe
import torch

from tables.metric_parts import (
    CLASSES,
    PARTS,
    ROWS,
    during,
    first_of,
    gap,
    grades,
    labels,
    logits,
    maps,
    marks,
    masks,
    named,
    saturated,
    scores,
)

if during("20.9.1"):
    F = first_of("metrics")
elif during("20.3"):
    F = first_of("utils.metrics")
else:
    F = first_of("utils.criterion", "dl.utils.criterion")
decisions = (scores > 0.6).long()


def row(name, *args, module=F, **kwargs):
    probe.record(f"{name} {kwargs}", getattr(module, name)(*args, **kwargs))


def with_gradient(name, **kwargs):
    leaf = maps.clone().requires_grad_()
    value = getattr(F, name)(leaf.sigmoid(), masks, **kwargs)
    value.sum().backward()
    probe.record(f"{name} {kwargs}", [value, probe.fingerprint(leaf.grad)])


def accuracies():
    row("accuracy", logits, labels, topk=(1, 3))
    row("accuracy", decisions[:, :1].float(), marks[:, 0].long())
    if during("19.10", "20.7"):
        row("accuracy", logits, marks, threshold=0.3, activation="Sigmoid")
        row("accuracy", logits[:, :1], marks[:, 0], threshold=0.3, activation="Sigmoid")
    if during("19", "20.7"):
        row("mean_average_accuracy", logits, labels, topk=(1, 3))
    if during("20.8", "20.12"):
        row("accuracy", logits, labels, (2,), "ReLU")
    if during("20.8", "20.11"):
        row("multi_label_accuracy", logits, marks, threshold=0.3, activation="Sigmoid")
    if during("20.12"):
        row("multilabel_accuracy", logits, labels, threshold=0.3)


def overlaps():
    for name in ("dice", "iou"):
        with_gradient(name, eps=0.5)
        row(name, maps, masks, threshold=0.4)
        row(name, maps[:, 2:], masks[:, 2:], threshold=0.4)
    if during("19.12", "20.11"):
        row("iou", maps, masks, ["x"], threshold=0.4)
    if during("20.12", "20.12"):
        row("dice", maps, masks, -1, 0.4, 0.5)
    if during("19", "20.10.1"):
        with_gradient("f1_score", beta=2, eps=0.5)
    if during("20.4", "20.12"):
        helpers = first_of("contrib.utils.torch_extra", "contrib.utils.confusion_matrix")
        pair = labels.numpy(), logits.argmax(1).numpy()
        row("calculate_confusion_matrix_from_arrays", *pair, CLASSES, module=helpers)


def classes():
    helpers = first_of("metrics.functional._misc", "metrics.functional", "utils.metrics.functional")
    row("get_binary_statistics", decisions, marks, module=helpers)
    row("auc", saturated.clone(), marks)
    row("auc", scores[:, 0].clone(), marks[:, 0].clone())
    if during("20.8", "21.3.2"):
        row("auc", logits, labels)
    if during("20.8", "20.12"):
        row("average_precision", logits, labels, scores[:, 0])
    if during("20.11"):
        row("get_multiclass_statistics", logits, labels, module=helpers)
        row("get_multilabel_statistics", decisions, marks, module=helpers)
        row("process_multilabel_components", scores[:2], labels[:2], module=helpers)
        for name in ("precision", "recall", "f1_score", "precision_recall_fbeta_support"):
            row(name, logits, labels, eps=0.1)


def rankings():
    if during("20.10", "20.11"):
        row("mrr", logits, marks, k=3)
    if during("20.11", "20.11"):
        for name in ("hitrate", "avg_precision", "dcg"):
            row(name, logits, grades)
            row(name, logits, marks, k=3)
        row("mean_avg_precision", logits, marks, top_k=[2, 9])
        row("ndcg", logits, grades, top_k=[2, 9], gain_function="rank")
    if during("20.12"):
        mean_ap = "mean_average_precision" if during("21") else "mean_avg_precision"
        for name in ("hitrate", "mrr", "ndcg", mean_ap):
            row(name, logits, marks, topk=[1, 3, 9])
    if during("20.12", "21.3"):
        row("average_precision" if during("21") else "avg_precision", logits, marks)


def meters():
    module = first_of("tools.meters", "utils.meters", "dl.meters")
    average, readings = module.AverageValueMeter(), []
    for value, size in ((2.0, 3), (-1.5, 8), (4.0, 1)):
        average.add(*((value, size) if during("20.5.1") else (value,)))
        readings.append([average.value(), average.mean, average.n, average.val])
    probe.record("average", readings)
    for threshold in (0.4, 1.0):  # at 1 nothing is predicted
        meter = module.PrecisionRecallF1ScoreMeter(threshold)
        for part in PARTS:
            meter.add(scores[part, 0], (scores if during("19.12.3") else marks)[part, 1])
        probe.record(f"precision, recall and F1 at {threshold}", meter.value())


def over_batches(metric, *columns):
    for parts in (PARTS[1:], PARTS):  # twice, to show that a reset forgets
        metric.reset()
        steps = [metric.update_key_value(*(it[part] for it in columns)) for part in parts]
    values = [[sorted(it.items()) for it in (steps[-1], metric.compute_key_value())]]
    probe.record(type(metric).__name__, [values, metric.compute()])


def objects():
    counting = first_of("metrics._classification")
    over_batches(F.AccuracyMetric([1, 2], None, True, "a_", "_z"), logits, labels)
    over_batches(F.HitrateMetric(topk_args=[3, 1]), logits, marks)
    over_batches(F.BinaryPrecisionRecallF1Metric(), decisions[:, 0], marks[:, 0])
    affixes = ("a_", "_z") if during("21", "21.10") else (True, "a_", "_z")
    over_batches(F.DiceMetric(1, [1, 2, 3], None, 0.4, 0.1, True, *affixes), maps, masks)
    first = (CLASSES, 1) if during("21", "21.11") else (1,)
    over_batches(F.MulticlassPrecisionRecallF1SupportMetric(*first), logits, labels)
    if during("21", "21.11"):
        over_batches(counting.StatisticsMetric("binary", 2), decisions[:, 0], marks[:, 0])
        over_batches(counting.StatisticsMetric("multiclass", CLASSES), logits, labels)
        averaged = counting.PrecisionRecallF1SupportMetric("multilabel", CLASSES)
        over_batches(averaged, decisions, marks)
    if during("21", "21.3"):
        over_batches(F.BatchFunctionalMetric(gap, "gap"), scores, marks)
    area = F.AUCMetric()
    area.reset(1, ROWS)
    area.update(saturated, labels)
    probe.record("AUC", [area.compute(), named(area.compute_key_value())])
    if during("21", "21.7"):
        collected = F.AccumulationMetric(accumulative_fields=["a"])
        collected.reset(1, ROWS)
        probe.record("collected", collected(a=labels, b=marks))
    matrix = F.ConfusionMatrixMetric(CLASSES, normalized=True)
    probe.record("confusion", np.asarray(matrix(logits, torch.eye(CLASSES)[labels])))


accuracies()
overlaps()
if during("20.8"):
    classes()
    rankings()
if during("19.11", "20.12"):
    meters()
if during("21"):
    objects()
