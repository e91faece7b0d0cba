"""Metric functions, metric objects and meters, on a few small batches."""

import copy
import importlib
import itertools

import catalyst
import numpy as np
import probe
import torch

torch.manual_seed(5)
ROWS, CLASSES = 23, 6
logits = torch.randn(ROWS, CLASSES)
labels = torch.arange(ROWS) * 7 % (CLASSES - 1)  # the last class never occurs
marks = (torch.rand(ROWS, CLASSES) < 0.4).float()
marks[3] = 0  # a row with nothing relevant
grades = marks * torch.randint(1, 4, marks.shape)
scores = logits.sigmoid()
tied = (scores * 3).round() / 3
decisions = (scores > 0.6).long()
weights = torch.rand(ROWS)
masks = (torch.rand(ROWS, 3, 4, 5) < 0.3).float()
masks[:, 2] = 0
maps = torch.rand(ROWS, 3, 4, 5)
maps[:, 2] *= 0.3  # with a threshold, a channel that is rightly empty
NUMBERS = itertools.count()  # functions are named otherwise in bridge
BATCHES = [slice(0, 8), slice(8, 20), slice(20, ROWS)]


def row(function, *args, **kwargs):
    settings = {key: value for key, value in kwargs.items() if not torch.is_tensor(value)}
    probe.record(f"row {next(NUMBERS)} {settings}", function(*args, **kwargs))


def with_gradient(label, function, *args, **kwargs):
    leaf = maps[:2].clone().requires_grad_()
    value = function(leaf, masks[:2], *args, **kwargs)
    value.sum().backward()
    probe.record(f"{label} {kwargs}", [value, probe.fingerprint(leaf.grad)])


def named(values):
    """As a list, so that the order counts and an extra name is a difference."""
    return [[name, value] for name, value in values.items()]


def over_batches(metric, *columns):
    label = type(metric).__name__
    for batches in (BATCHES[1:], BATCHES):  # twice, to show that a reset forgets
        metric.reset()
        steps = [named(metric.update_key_value(*(it[part] for it in columns))) for part in batches]
    probe.record(f"{label} batches", steps)
    probe.record(f"{label} loader", [named(metric.compute_key_value()), metric.compute()])


def over_loader(metric, **columns):
    for _ in range(2):
        metric.reset(len(BATCHES), ROWS)
        for part in BATCHES:
            metric.update(**{name: it[part] for name, it in columns.items()})
    probe.record(f"{type(metric).__name__} loader", named(metric.compute_key_value()))


def metered(meter, *columns):
    readings = []
    for part in BATCHES:
        meter.add(*(it[part] for it in columns))
        readings.append(copy.deepcopy(meter.value()))
    meter.reset()
    meter.add(*(it[:9] for it in columns))
    probe.record(type(meter).__name__, [readings, meter.value()])


def classification_functions(F):
    counts = importlib.import_module("catalyst.metrics.functional._classification")
    row(F.accuracy, logits, labels, topk=(1, 3, 5))
    row(F.accuracy, tied, labels[:, None], topk=(2, 1))
    row(F.accuracy, logits.argmax(1, keepdim=True), labels)
    row(F.multilabel_accuracy, scores, marks, threshold=0.3)
    row(F.multilabel_accuracy, scores, labels, threshold=torch.linspace(0.2, 0.8, CLASSES))
    row(F.multilabel_accuracy, scores[:, 0].numpy(), marks[:, 0].numpy(), threshold=0.5)
    probe.record("default topk", [F.get_default_topk(n) for n in (None, 3, 4, 5, 6)])
    row(F.get_binary_statistics, logits.argmax(1), labels, label=2)
    row(F.get_multiclass_statistics, logits, labels, num_classes=3)
    row(F.get_multiclass_statistics, logits.T, labels, argmax_dim=0)
    row(F.get_multiclass_statistics, logits.argmax(1), labels - 1, num_classes=4)
    row(F.get_multiclass_statistics, labels[None, :9], labels[None, 4:13])
    row(F.get_multilabel_statistics, decisions, marks)
    row(F.get_multilabel_statistics, decisions, labels)
    row(F.process_multilabel_components, scores[:3, 0], marks[:3, 0], weights[:3, None])
    row(F.precision, logits, labels, eps=0.1)
    row(F.recall, logits, labels, eps=0.1)
    row(F.f1_score, logits.argmax(1), labels, num_classes=8)
    row(F.fbeta_score, logits, labels, beta=2, eps=0.01)
    row(F.precision_recall_fbeta_support, logits, labels, beta=0.5)
    for tp, wrong in ((3, 5), (0, 2), (0, 0)):
        row(counts.precision, tp, wrong, zero_division=1)
        row(counts.recall, tp, wrong)
        row(counts.get_binary_metrics, tp, wrong, 2 * wrong, zero_division=1)
    row(counts.f1score, 0.2, 0.7, eps=0.1)
    table = np.array([[2, 0, 0], [1, 0, 3], [4, 0, 0], [6, 0, 0]])
    row(counts.get_aggregated_metrics, *table, zero_division=1)


def ranking_functions(F):
    for predictions in (scores, tied):
        row(F.binary_auc, predictions[:, 0], marks[:, 0])
        row(F.auc, predictions, marks)
        row(F.binary_average_precision, predictions, marks)
        row(F.binary_average_precision, predictions, labels, weights=weights)
    row(F.auc, scores[:, 1].clone(), torch.ones(ROWS))
    row(F.auc, scores[:0], marks[:0])
    for relevance in (marks, grades, marks.long(), marks.bool()):
        row(F.hitrate, logits, relevance, topk=[1, 3, 9], zero_division=1)
        row(F.mrr, logits, relevance, topk=[1, 3, 9])
        row(F.mean_average_precision, logits, relevance, topk=[1, 3, 9])
    row(F.reciprocal_rank, tied, grades, k=4)
    row(F.average_precision, tied, marks, k=4)
    row(F.process_recsys_components, tied[:3], grades[:3])
    for gain_function in ("exp_rank", "linear_rank"):
        row(F.dcg, logits[:4], grades[:4], gain_function=gain_function)
        row(F.ndcg, logits, grades, topk=[1, 3, 9], gain_function=gain_function)
    queries, gallery, matches = logits[:9], logits[9:], labels[:9, None] == labels[9:]
    available = ~matches | (torch.arange(ROWS - 9) % 2 == 0)
    cmc = importlib.import_module("catalyst.metrics.functional._cmc_score")
    for topk in (1, 3, 20):
        row(F.cmc_score_count, tied, marks, topk=topk)
        row(F.cmc_score, queries, gallery, matches, topk=topk)
        row(cmc.masked_cmc_score, queries, gallery, matches, available, topk=topk)


def overlap_functions(F):
    row(F.r2_squared, scores, grades)
    row(F.get_segmentation_statistics, maps, masks, class_dim=-1, threshold=0.4)
    for mode in ("per-class", "micro", "macro", "weighted"):
        options = {"mode": mode, "weights": [0.2, 0.5, 0.9], "eps": 0.01}
        with_gradient("iou", F.iou, **options)
        with_gradient("dice", F.dice, **options)
        with_gradient("trevsky", F.trevsky, 0.2, **options)
        row(F.iou, maps, masks, threshold=0.4, **options)
        row(F.dice, maps, masks, threshold=0.4, **options)
        row(F.trevsky, maps, masks, alpha=0.4, beta=2, threshold=0.4, **options)


def batch_metrics(M):
    affixes = {"prefix": "a_", "suffix": "_z"}
    per_class = {"compute_per_class_metrics": True}
    for mode, convert in (("numpy", float), ("torch", torch.tensor)):
        additive = M.AdditiveMetric(mode=mode)
        probe.record("additive, empty", additive.compute())
        calls = [additive(convert(value), size) for value, size in ((2.0, 3), (-1.5, 8), (4.0, 1))]
        probe.record(f"additive, {mode}", [calls, additive.n, additive.num_samples, additive.value])
    row(M.AdditiveValueMetric(compute_on_call=False).__call__, 0.25, 4)
    functional = M.FunctionalBatchMetric(torch.nn.functional.l1_loss, "l1", **affixes)
    steps = [functional.update_key_value(len(marks[it]), scores[it], marks[it]) for it in BATCHES]
    probe.record("functional", [steps, named(functional.compute_key_value())])
    over_batches(M.AccuracyMetric(num_classes=CLASSES, **affixes), logits, labels)
    over_batches(M.MultilabelAccuracyMetric(threshold=0.3, **affixes), scores, marks)
    for kind in (M.HitrateMetric, M.MRRMetric, M.MAPMetric, M.NDCGMetric):
        over_batches(kind(topk=(2, 4), **affixes), logits, marks)
    counting = importlib.import_module("catalyst.metrics._classification")
    over_batches(counting.BinaryStatisticsMetric(), decisions[:, 0], marks[:, 0])
    over_batches(counting.MulticlassStatisticsMetric(), logits, labels)
    over_batches(counting.MultilabelStatisticsMetric(), decisions, marks)
    over_batches(M.BinaryPrecisionRecallF1Metric(zero_division=1), decisions[:, 1], marks[:, 1])
    multiclass = M.MulticlassPrecisionRecallF1SupportMetric
    over_batches(multiclass(zero_division=1, **per_class), logits, labels)
    over_batches(multiclass(num_classes=4), logits.argmax(1), labels)
    over_batches(M.MultilabelPrecisionRecallF1SupportMetric(**per_class), decisions, marks)
    over_batches(M.MultilabelPrecisionRecallF1SupportMetric(), scores, marks)
    over_batches(M.IOUMetric(weights=[1, 0.5, 2], threshold=0.4, eps=0.1, **affixes), maps, masks)
    over_batches(M.DiceMetric(class_names=["x", "y", "z"], **per_class), maps, masks)
    over_batches(M.TrevskyMetric(alpha=0.2, class_dim=-2, **per_class), maps, masks)


def loader_metrics(M):
    affixes = {"prefix": "a_", "suffix": "_z"}
    over_loader(M.AUCMetric(compute_per_class_metrics=True, **affixes), scores=tied, targets=marks)
    over_loader(M.AUCMetric(), scores=logits[:, :5], targets=labels)
    over_loader(M.AUCMetric(), scores=logits[:, 0], targets=marks[:, 0])
    over_loader(M.R2Squared(**affixes), y_pred=scores[:, 0], y_true=grades[:, 0])
    over_loader(M.R2Squared(), y_pred=scores[:, :1], y_true=grades[:, 0])
    over_loader(M.R2Squared(), y_pred=scores, y_true=grades)
    over_loader(M.AccumulativeMetric(keys=["b", "a"]), a=labels, b=scores[:, :2], c=marks)
    median = M.FunctionalLoaderMetric(lambda a, b: (a * b).median(), "m", ["a", "b"], **affixes)
    over_loader(median, a=labels, b=weights)
    items = {"e": logits, "l": labels, "q": torch.arange(ROWS) % 3 == 0}
    over_loader(M.CMCMetric("e", "l", "q", topk=(1, 4), **affixes), **items)
    cameras = torch.arange(ROWS) % 2
    over_loader(M.ReidCMCMetric("e", "l", "c", "q", topk=(2, 7)), c=cameras, **items)
    for normalize in (False, True):
        matrix = M.ConfusionMatrixMetric(CLASSES, normalize=normalize)
        matrix.update(tied, labels)
        probe.record("confusion", matrix(labels.flip(0), torch.eye(CLASSES)[labels]))


def old_functions():
    from catalyst.dl.callbacks.metrics.dice import calculate_dice
    from catalyst.dl.callbacks.metrics.iou import calculate_jaccard
    from catalyst.dl.utils import criterion
    from catalyst.utils import confusion_matrix as confusion

    row(criterion.accuracy, logits, labels, topk=(1, 3, 5))
    row(criterion.accuracy, logits, labels, topk=(1, 2), threshold=0.6, activation="Sigmoid")
    row(criterion.accuracy, logits[:, :1], marks[:, 0], threshold=0.3, activation="Sigmoid")
    row(criterion.accuracy, logits, marks, topk=(1, 3), threshold=0.3, activation="Sigmoid")
    row(criterion.accuracy, logits, marks)
    row(criterion.mean_average_accuracy, logits, labels, topk=(1, 3, 6))
    row(criterion.mean_average_accuracy, logits, labels[:, None], topk=(3,))
    for guesses, answers in (([4, 1, 1, 7, 2], [1, 2, 7, 9, 8]), ([1], []), ([3, 5], [5])):
        row(criterion.average_accuracy, guesses, answers, k=4)
    for name in ("dice", "iou", "jaccard", "f1_score"):
        function = getattr(criterion, name)
        with_gradient(name, function, eps=0.5)
        probe.record(f"{name}, hard", function(maps, masks, threshold=0.4, activation="none"))
        probe.record(f"{name}, empty", function(-maps, masks * 0, threshold=0.5))
    with_gradient("f2", criterion.f1_score, beta=2, activation="Softmax2d")
    truth = torch.randint(0, 3, (ROWS, 4, 5))
    truth[0], truth[1] = 255, -1
    matrix = confusion.calculate_confusion_matrix_from_tensors(maps, truth)
    counts = confusion.calculate_tp_fp_fn(np.pad(matrix, (0, 1)))
    probe.record("label maps", [matrix, counts, calculate_dice(**counts)])
    probe.record("label maps, iou", calculate_jaccard(**counts))


def old_meters():
    from catalyst.dl import meters

    for meter in (meters.AverageValueMeter(), meters.MovingAverageValueMeter(3)):
        readings = [meter.value()]
        for value in (2.0, -1.5, 4.0, 0.25, 8.0):
            meter.add(value)
            readings.append(copy.deepcopy(meter.value()))
        probe.record(type(meter).__name__, readings)
    totals = meters.AverageValueMeter()
    for total, size in ((6.0, 3), (1.0, 4)):
        totals.add(total, size)
    probe.record("totals", [totals.value(), totals.sum, totals.val, totals.n])
    probe.record("empty", [meters.AUCMeter().value(), meters.APMeter().value()])
    metered(meters.MSEMeter(), scores, marks)
    metered(meters.MSEMeter(root=True), scores.numpy(), marks.numpy())
    metered(meters.ClassErrorMeter(topk=[3, 1]), logits, labels)
    metered(meters.ClassErrorMeter(topk=[2], accuracy=True), logits.numpy(), labels.numpy())
    metered(meters.ConfusionMeter(CLASSES), logits, labels)
    metered(meters.ConfusionMeter(CLASSES, True), labels.flip(0), torch.eye(CLASSES)[labels])
    metered(meters.PrecisionRecallF1ScoreMeter(threshold=0.4), scores[:, 0], marks[:, 0])
    metered(meters.AUCMeter(), tied[:, :1], marks[:, 0])
    metered(meters.APMeter(), tied, marks)
    metered(meters.APMeter(), scores[:, 0].numpy(), marks[:, 0].numpy(), weights.numpy())
    metered(meters.mAPMeter(), scores, marks, weights)


if catalyst.__version__.startswith("19"):
    old_functions()
    old_meters()
else:
    from catalyst import metrics
    from catalyst.metrics import functional

    classification_functions(functional)
    ranking_functions(functional)
    overlap_functions(functional)
    batch_metrics(metrics)
    loader_metrics(metrics)
