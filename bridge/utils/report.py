"""A table of classification metrics."""

from typing import Any

import numpy as np

from bridge.base.extras import require

_AVERAGES = ("macro", "micro", "weighted")


def _scores(y_true: Any, y_pred: Any, beta: float | None, **options: Any) -> dict[str, Any]:
    measure = require("sklearn.metrics").precision_recall_fscore_support
    found = measure(y_true, y_pred, **options)
    scores = {"precision": found[0], "recall": found[1], "f1-score": found[2]}
    if beta is not None:
        scores["f-beta"] = measure(y_true, y_pred, beta=beta, **options)[2]
    return scores


def get_classification_report(
    y_true: Any, y_pred: Any, y_scores: Any = None, beta: float | None = None
) -> Any:
    """Return a DataFrame with a row per class, per average, and for accuracy (as precision)."""
    pandas = require("pandas", "get_classification_report")
    metrics = require("sklearn.metrics", "get_classification_report")
    labels = sorted({*y_true, *y_pred})
    members = [np.asarray(y_true) == label for label in labels]
    support = np.sum(members, axis=1, dtype=float)
    auc = np.zeros(len(labels))
    averages = {
        average: _scores(y_true, y_pred, beta, labels=labels, average=average)
        for average in _AVERAGES
    }
    averages["macro"]["support"] = support.sum()
    averages["accuracy"] = {"precision": metrics.accuracy_score(y_true, y_pred)}
    if y_scores is not None:
        auc[:] = [
            metrics.roc_auc_score(is_member, y_scores[:, at])
            for at, is_member in enumerate(members)
        ]
        averages["macro"]["auc"] = auc.mean()
        averages["weighted"]["auc"] = np.average(auc, weights=support)
    columns = _scores(y_true, y_pred, beta, labels=labels, average=None)
    columns.update({"auc": auc, "support": support, "support (%)": support / support.sum()})
    cells = {
        name: [*column, *(row.get(name, "") for row in averages.values())]
        for name, column in columns.items()
    }
    return pandas.DataFrame(cells, index=[*labels, *averages])
