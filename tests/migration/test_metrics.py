"""The common metric callbacks come out free of bridge, with each value that they had."""

from pathlib import Path

import pytest
import yaml

from tests.migration import projects

MASKS = """
class Points(Points):
    def __getitem__(self, index):
        point, _ = super().__getitem__(index)
        return point, ((point[:3] > 0) & (index < 16)).float()  # later batches are empty
"""
KEYS = {"input_key": "logits", "target_key": "targets"}
HARD = {"threshold": 0.999, "prefix": "hard"}
POOLED = [("Dice", {}), ("Dice", HARD), ("Jaccard", {"threshold": 0.5}), ("F1Score", {"beta": 2})]
POOLED += [("Iou", {**HARD, "prefix": "hard_iou"})]
DECISIONS = ("Accuracy", {"threshold": 0.4, "activation": "Sigmoid"})
BY_CHANNEL = [("Dice", {}), ("Dice", HARD), ("Iou", {"threshold": 0.5, "activation": "Softmax"})]
BY_CLASS = [("Precision", {}), ("Recall", {}), ("F1Score", {"beta": 2})]
BY_NAME = ("Dice", {"per_class": True, "prefix": "each"})
EACH = {"compute_per_class_metrics": True}
REGIONS = [("Dice", {"threshold": 0.1, **EACH}), ("IOU", {"threshold": 0.0, "prefix": "my_"})]
COUNTED = ("PrecisionRecallF1Support", {"num_classes": 3})


def write(release, metrics, watched, masks=False, more=None):
    """One stage, which keeps its best epoch by `watched`."""

    def change(config):
        if release < "21":
            own, listed = config["stages"], config["stages"]["callbacks_params"]
            del own["second"], own["third"]
            own["state_params"] |= {"main_metric": watched, "minimize_metric": False}
            added = [{"callback": f"{name}Callback", **rest} for name, rest in metrics]
        else:
            own = config["run"][0] if "run" in config else config["stages"]["first"]
            config.get("stages", {}).pop("second", None)
            listed, start = own["callbacks"], "catalyst.dl." * ("run" in config)
            listed["stop"] |= {"metric_key": watched, "minimize": False}
            added = [{"_target_": f"{start}{it}Callback", **KEYS, **rest} for it, rest in metrics]
        if masks:
            del listed["accuracy"]
        listed |= {f"metric{index}": it for index, it in enumerate(added)}
        if more:
            more(config)

    words = projects.write(release, change)
    if masks:
        Path("src/parts.py").write_text(projects.PARTS + MASKS)
        config = Path("config.yml")
        config.write_text(config.read_text().replace("CrossEntropyLoss", "BCEWithLogitsLoss"))
    return words


@pytest.mark.parametrize(
    ("release", "metrics", "watched", "masks"),
    [
        ("19.10.1", [("AUC", {})], "auc/class_0", False),
        ("19.11.6", [*POOLED, DECISIONS, ("AUC", {"class_names": ["a", "b"]})], "auc/_mean", True),
        ("20.03", [*POOLED, DECISIONS, ("AUC", {"activation": "none"})], "dice", True),
        ("20.11", [*POOLED, ("AUC", {})], "auc/class_01", True),
        ("20.12", [*BY_CHANNEL, ("AUC", {"per_class": True}), BY_NAME], "dice", True),
        ("20.12", [*BY_CLASS, ("AUC", {})], "f1_score", False),
        ("21.03.2", [("AUC", {})], "auc", False),
        ("21.05", [("AUC", {}), COUNTED], "f1/_macro", False),
        ("21.12", [*REGIONS, ("AUC", EACH)], "my_iou", True),
        ("22.04", [("AUC", {}), (COUNTED[0], {**EACH, "prefix": "my_"})], "my_f1/_micro", False),
    ],
)
def test_every_value_is_the_same(release, metrics, watched, masks, migrate, verify):
    words = write(release, metrics, watched, masks)
    assert "free of bridge" in migrate(words).stdout
    done = verify(words, "--full")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "not compared" not in done.stdout


def test_they_are_logged_under_manual_optimisation_without_validation(migrate, verify):
    def accumulate(config):
        own = config["run"][0]
        step = {"_target_": "catalyst.dl.OptimizerCallback", "metric_key": "loss"}
        own["callbacks"]["step"] = step | {"accumulation_steps": 2}
        del own["loaders"]["valid"], own["callbacks"]["schedule"]["loader_key"]
        del own["callbacks"]["schedule"]["metric_key"]
        own["callbacks"]["stop"]["loader_key"] = "train"

    words = write("22.04", [("AUC", {})], "auc", more=accumulate)
    assert "free of bridge" in migrate(words).stdout
    done = verify(words, "--full")
    assert done.returncode == 0 and "not compared" not in done.stdout, done.stdout + done.stderr


def test_a_threshold_is_a_setting_of_the_yaml(migrate, verify):
    words = write("19.11.6", [("Dice", {"threshold": 0.45})], "dice", masks=True)
    migrate(words)
    config = Path("new/config.yaml")
    config.write_text(config.read_text().replace("threshold: 0.45", "threshold: 0.6"))
    done = verify(words)
    assert done.returncode == 1 and "metric `valid/dice`" in done.stdout


def test_one_of_torchmetrics_can_be_added_in_the_yaml(migrate, main):
    migrate(write("22.04", [("AUC", {})], "auc"))
    config = yaml.safe_load(Path("new/config.yaml").read_text())
    added = {"class_path": "torchmetrics.classification.MulticlassF1Score"}
    config["model"]["init_args"]["metrics"]["mine"] = added | {"init_args": {"num_classes": 3}}
    Path("new/config.yaml").write_text(yaml.safe_dump(config))
    done = main("fit", "--config", "config.yaml")
    assert done.returncode == 0, done.stderr
    assert "valid/mine" in next(Path("new/logs").rglob("metrics.csv")).read_text()


def test_what_has_no_translation_keeps_the_runner(migrate):
    words = write("20.12", [("KNNMetric", {"cv_loader_names": {"train": ["valid"]}})], "loss")
    assert "scores one loader by another" in migrate(words).stdout
