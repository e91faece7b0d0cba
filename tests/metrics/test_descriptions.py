"""Each metric callback runs on a stand-in runner, and describes what it does there."""

import inspect
import re
from importlib import import_module

import pytest
import torch

from bridge import releases
from bridge.descriptions import description_of
from bridge.descriptions.metrics import ANY_CLASS, Formula, Input, Metric
from bridge.releases.names import table_of
from bridge.releases.serving import resolve
from tests.each_generation import dl_of
from tests.metrics.stand_ins import run_loader

pytestmark = [pytest.mark.usefixtures("restore_release"), pytest.mark.filterwarnings("ignore")]


def largest(first, second):
    return first.max()


def largest_for_each(first, second, arguments=(1, "b")):
    return [first.max() for _ in arguments]


def mean_score(scores):
    return scores.mean()


def arguments_before_21(name, dl):
    three = {"num_classes": 3}
    arguments = {
        "AccuracyCallback": {"accuracy_args": [1, 2]},
        "MapKCallback": {"map_args": [1, 2]},
        "KNNMetricCallback": three | {"num_neighbors": 1},
        "ConfusionMatrixCallback": three,
        "CMCScoreCallback": {"topk_args": [1, 2]},
        "PrecisionRecallF1ScoreCallback": three | {"input_key": "marks"},
        "MultiMetricCallback": {
            "metric_fn": largest_for_each,
            "list_args": [1, "b"],
            "prefix": "m",
        },
    }
    masks = {"input_key": "masks", "output_key": "maps"}
    pixels = {"input_key": "pixels", "output_key": "maps", "class_names": {0: "a", 2: "c"}}
    if name == "MeterMetricsCallback":
        meters = dl.PrecisionRecallF1ScoreCallback().meters
        return {"metric_names": ["p", "r"], "meter_list": meters, "input_key": "marks"}
    for names, given in [
        ("Metric BatchMetric LoaderMetric", {"prefix": "m", "metric_fn": largest}),
        ("Dice Iou", masks),
        ("ClasswiseIou", masks | three),
        ("F1Score", masks if releases.installed().numbers < (20, 12) else {}),
        ("MultiClassDiceMetric MulticlassDiceMetric MulticlassIOUMetric", pixels),
        ("AUC AveragePrecision MRR MultiLabelAccuracy", {"input_key": "marks"}),
        ("Precision Recall Perplexity", {}),
    ]:
        arguments |= {f"{start}Callback": given for start in names.split()}
    return arguments[name]


def arguments_from_21(name, metrics):
    labels, marks = ("logits", "targets"), ("logits", "marks")
    arguments = {
        "Accuracy": (*labels, (1, 2)),
        "Criterion": (*labels, "loss"),
        "FunctionalMetric": (*labels, largest, "m"),
        "BatchMetric": (metrics.AccuracyMetric(), *labels),
        "LoaderMetric": (metrics.AUCMetric(), *marks),
        "PrecisionRecallF1Support": (*labels, 3),
        "MultilabelPrecisionRecallF1Support": ("decisions", "marks", 3),
        "ConfusionMatrix": (*labels, None, None, 3),
        "IOU": ("maps", "masks", 1, [0.2, 0.3, 0.5], ["a", "b", "c"]),
        "Dice": ("maps", "masks"),
        "Trevsky": ("maps", "masks", 0.3),
        "CMCScore": (*labels, "is_query", (1, 2)),
        "ReidCMCScore": (*labels, "camera", "is_query", (1, 2)),
        "SklearnBatch": ({"scores": "logits"}, mean_score, "m"),
        "SklearnLoader": ({"scores": "logits"}, mean_score, "m"),
        "SklearnModel": (*labels, "train", "valid", "sklearn.svm.SVC"),
        **dict.fromkeys(["AUC", "MultilabelAccuracy", "R2Squared"], marks),
        **dict.fromkeys(["Hitrate", "MAP", "MRR", "NDCG"], (*marks, (1, 2))),
    }
    if name == "FunctionalBatchMetricCallback":
        return metrics.FunctionalBatchMetric(largest, "m"), *labels
    return arguments[name.removesuffix("Callback")]


def served_callbacks(release):
    """One of each metric callback of a release. It fails for one that the tables above lack."""
    dl, table, found = dl_of(release.name), table_of(release.generation), {}
    origins = {origin for path in table.modules for origin in table.names(path).values()}
    for origin in origins:
        is_metric = getattr(table.serve(origin, release), "area", "") == "metrics"
        if is_metric and origin.name.endswith("Callback"):
            kind = resolve(release, origin)
            found[kind.__name__] = kind
    for name, kind in sorted(found.items()):
        if inspect.isabstract(kind):
            continue
        if release.generation < 21:
            yield kind(
                **arguments_before_21(name.replace("Versioned", "").replace("Swapped", ""), dl)
            )
        else:
            yield kind(*arguments_from_21(name, import_module("catalyst.metrics")))


def match(described, reported):
    patterns = [re.escape(name).replace(ANY_CLASS, r"\d+") for name in described]
    pairs = {
        (pattern, name) for pattern in patterns for name in reported if re.fullmatch(pattern, name)
    }
    return {pair[0] for pair in pairs} == set(patterns) and {pair[1] for pair in pairs} == set(
        reported
    )


# The last release of each set of metric classes, or of the names of the runner's fields.
RELEASES = """
    19.09.4 19.11.6 20.01.1 20.02.4 20.03.3 20.07 20.09 20.11 20.12
    21.03 21.03.2 21.04.2 21.09 21.10 21.11 21.12 22.04
"""


@pytest.mark.parametrize("release", RELEASES.split())
def test_each_served_callback_reports_the_names_that_it_describes(release):
    checked = 0
    for callback in served_callbacks(releases.find(release)):
        described = description_of(callback)
        assert isinstance(described, Metric), callback
        assert set(described.class_names) <= set(described.loader_names)
        is_given_code = re.search(
            "^(Sklearn|(Functional|Multi|Batch|Loader)*Metric)", type(callback).__name__
        )
        assert is_given_code or described.formula.code is None, callback
        if described.formula.name in ("confusion_matrix", "estimator"):
            continue
        of_batch, of_loader = run_loader(callback, release)
        if release < "21" and of_batch:  # the runner's metric manager takes the means
            of_loader = of_batch
        assert match(described.batch_names, of_batch), (callback, described, of_batch)
        assert match(described.loader_names, of_loader), (callback, described, of_loader)
        checked += 1
    assert checked >= 10


@pytest.mark.parametrize("release", RELEASES.split())
def test_accuracy_on_a_stand_in(release):
    keys = ("logits", "targets") if release > "21" else ()
    of_batch, _ = run_loader(dl_of(release).AccuracyCallback(*keys), release)
    assert float(of_batch["accuracy01"]) == pytest.approx((100 if release < "20.03" else 1) * 4 / 6)


def test_accuracy_of_19_is_in_percent_and_weighs_batches_equally():
    names = ("top01", "top03")
    assert dl_of("19.11.1").AccuracyCallback("y", "z", "top", num_classes=4).describe() == Metric(
        name="top",
        formula=Formula("accuracy", {"topk": (1, 3), "full_marks": 100}),
        reduction="batch_mean",
        inputs=(Input("output", "z"), Input("input", "y")),
        batch_names=names,
        loader_names=names,
    )


def test_accuracy_of_21_09_repeats_its_first_value():
    callback = dl_of("21.09").AccuracyCallback("z", "y", log_on_batch=False, suffix="_a")
    assert callback.describe() == Metric(
        name="accuracy_a",
        formula=Formula("accuracy", {"topk": (1,), "full_marks": 1}),
        reduction="sample_mean",
        inputs=(Input("batch", "z"), Input("batch", "y")),
        loader_names=("accuracy01_a", "accuracy_a", "accuracy01_a/std", "accuracy_a/std"),
    )


def test_a_loss_of_22_names_its_criterion_and_its_keywords():
    callback = dl_of("22.04").CriterionCallback({"z": "input"}, {"y": "target"}, "loss", "main")
    assert callback.describe() == Metric(
        name="loss",
        formula=Formula("criterion", {"criterion_key": "main"}),
        reduction="sample_mean",
        inputs=(Input("batch", "z", "input"), Input("batch", "y", "target")),
        batch_names=("loss",),
        loader_names=("loss", "loss/mean", "loss/std"),
    )


@pytest.mark.parametrize(
    ("release", "if_empty", "by_channel", "reduction"),
    [
        ("19.11.1", 0, False, "batch_mean"),
        ("20.03", 2, False, "batch_mean"),
        ("20.11", 1, False, "sample_mean"),
        ("20.12", 1, True, "sample_mean"),
    ],
)
def test_dice_changes_with_the_release(release, if_empty, by_channel, reduction):
    described = dl_of(release).DiceCallback(threshold=0.4).describe()
    settings = {"activation": "Sigmoid", "threshold": 0.4, "eps": 1e-7}
    settings |= {"if_empty": if_empty, "by_channel": by_channel}
    assert (described.formula, described.reduction) == (Formula("dice", settings), reduction)


@pytest.mark.parametrize(
    ("release", "name", "formula"),
    [
        ("21.03", "MAPCallback", "map_of_first_rows"),
        ("21.03.2", "MAPCallback", "map"),
        ("21.03.2", "HitrateCallback", "precision_at_k"),
        ("21.04", "HitrateCallback", "recall_at_k"),
    ],
)
def test_ranking_formulas_change_with_the_release(release, name, formula):
    described = getattr(dl_of(release), name)("z", "y", [2]).describe().formula
    assert (described.name, described.settings["topk"]) == (formula, (2,))


def test_the_users_code_is_not_taken_for_a_built_in_formula():
    dl = dl_of("22.04")

    class Own(type(dl.AccuracyCallback("z", "y").metric)):
        def update(self, logits, targets):
            return [0.0]

    described = dl.BatchMetricCallback(metric := Own(), "z", "y").describe()
    assert described.formula == Formula("metric_object", code=metric)
    described = dl_of("20.12").MetricCallback("m", torch.dist, multiplier=3, p=1).describe()
    assert (described.formula, described.multiplier) == (
        Formula("function", {"p": 1}, torch.dist),
        3,
    )
