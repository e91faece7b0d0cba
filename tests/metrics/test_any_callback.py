"""Any metric object, in any metric callback, gives its value for the whole loader."""

import pytest
import torch
import torchmetrics
from sklearn.metrics import confusion_matrix, roc_auc_score
from torch import nn
from torch.utils.data import DataLoader

from bridge.errors import BridgeError
from tests.each_generation import dl_of, module, train
from tests.parts import rows

pytestmark = pytest.mark.usefixtures("folder", "restore_release")
X, _ = rows(10).tensors
SCORES, LABELS = X[:, :2], (X[:, 0] + X[:, 2] < 0).long()
GUESSES = SCORES.argmax(1)
ACCURACY = (GUESSES == LABELS).float().mean().item()
CALLBACKS = ["BatchMetricCallback", "LoaderMetricCallback", "FunctionalBatchMetricCallback"]


def cases(metrics):
    class Rows(metrics.IMetric):
        def reset(self):
            self.rows = 0

        def update(self, outputs, targets):
            self.rows += len(targets)

        def compute(self):
            return self.rows

    class Announced(Rows, metrics.ICallbackLoaderMetric):
        def reset(self, num_batches, num_samples):
            self.rows = -num_samples

        def compute_key_value(self):
            return {"surplus": self.rows, "note": "any value"}

    def loss(logits, targets):
        return nn.functional.cross_entropy(logits, targets)

    entropy = loss(SCORES, LABELS).item()
    area = roc_auc_score(nn.functional.one_hot(LABELS), SCORES)
    by_torchmetrics = torchmetrics.Accuracy("multiclass", num_classes=2)
    return [
        (metrics.AccuracyMetric(), "accuracy01", ACCURACY),
        (metrics.AUCMetric(), "auc", area),
        (metrics.FunctionalBatchMetric(loss, "entropy"), "entropy", entropy),
        (metrics.FunctionalLoaderMetric(loss, "whole", ["logits", "targets"]), "whole", entropy),
        (
            metrics.ConfusionMatrixMetric(2),
            "ConfusionMatrixMetric",
            confusion_matrix(LABELS, GUESSES),
        ),
        (by_torchmetrics, "MulticlassAccuracy", ACCURACY),
        (torchmetrics.MetricCollection({"named": by_torchmetrics.clone()}), "named", ACCURACY),
        (Rows(), "Rows", 10),
        (Announced(), "surplus", 0),
    ]


@pytest.mark.parametrize("kind", CALLBACKS)
@pytest.mark.parametrize("release", ["21.12", "22.04"])
def test_any_metric_in_any_callback(release, kind):
    dl, generation = dl_of(release), int(release[:2])
    from catalyst.callbacks import metric as callbacks

    table = cases(module(generation, "metrics"))
    given = [getattr(callbacks, kind)(metric, "logits", "targets") for metric, *_ in table]
    loader = DataLoader(list(zip(SCORES, LABELS, strict=True)), 4)
    runner = dl.SupervisedRunner()
    runner.train(model=nn.Identity(), loaders={"valid": loader}, callbacks=given, num_epochs=2)
    for _, name, expected in table:
        value = torch.as_tensor(runner.loader_metrics[name]).numpy()
        assert value == pytest.approx(expected, abs=1e-6), name


@pytest.mark.parametrize("metric", [len, torchmetrics.MeanSquaredError])
def test_a_function_or_a_class_is_no_metric_object(metric):
    with pytest.raises(BridgeError, match="must be an object with `reset`"):
        module(22).BatchMetricCallback(metric, "logits", "targets")


@pytest.mark.parametrize("kind", CALLBACKS)
@pytest.mark.parametrize("release", ["21.12", "22.04"])
def test_an_additive_metric_gives_a_mean_that_ranks_epochs(release, kind):
    dl = dl_of(release)
    from catalyst import metrics
    from catalyst.callbacks import metric as callbacks

    class Runner(dl.Runner):
        def handle_batch(self, batch):
            self.batch = {"rows": batch, "mean": batch.mean(), "count": len(batch)}

    def run(*keys):
        given = {"model": nn.Identity(), "loaders": {"valid": DataLoader(X, 4)}, "logdir": "logs"}
        given["callbacks"] = [getattr(callbacks, kind)(metrics.AdditiveMetric(), *keys)]
        return train(int(release[:2]), given, Runner(), "AdditiveMetric").loader_metrics

    assert run("mean", "count")["AdditiveMetric"] == pytest.approx(X.mean().item())
    with pytest.raises(BridgeError, match="takes two numbers"):
        run("mean", "rows")
