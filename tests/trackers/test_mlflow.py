"""MLflow on a local store. Names and steps are those that the real releases wrote."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from lightning import Trainer
from lightning.pytorch.loggers import MLFlowLogger

import bridge
from bridge.compat import v21, v22
from bridge.notices import BridgeWarning
from tests.parts import training
from tests.trackers.stores import mlflow_curves, mlflow_runs


def train_22(logger, **more):
    runner = v22.dl.SupervisedRunner()
    runner.train(**training(), num_epochs=2, loggers={"m": logger}, **more)
    return runner


def logger_22(**options):
    return v22.loggers.mlflow.MLflowLogger("digits", "first", **options)


def test_22_logs_batches_epochs_and_params_to_the_store_that_the_user_chose(mlflow):
    hparams = {"net": {"drop-out": 0.2, "secret": 1}, "note": "x" * 300}
    runner = train_22(logger_22(exclude=["secret"], log_batch_metrics=True), hparams=hparams)
    run = mlflow_runs("digits")["first"]
    curves = mlflow_curves(run)
    losses = {epoch: it["valid"]["loss"] for epoch, it in runner.experiment_metrics.items()}
    assert curves["loss/valid/epoch"] == losses
    assert list(curves["loss/valid/batch"]) == [6, 7, 13, 14]
    assert run.data.params == {"net/dropout": "0.2", "note": "x" * 300}
    assert run.info.status == "FINISHED"
    assert Path("store", run.info.experiment_id).is_dir()


def test_the_users_active_run_is_used_and_a_refused_param_is_reported(mlflow):
    mlflow.set_experiment("digits")
    mlflow.start_run()
    mlflow.log_param("width", 4)
    with pytest.warns(BridgeWarning, match="`width`"):
        train_22(logger_22(), hparams={"width": 8, "depth": 2})
    (run,) = mlflow_runs("digits").values()
    assert run.data.params == {"width": "4", "depth": "2"}
    assert "loss/train/epoch" in run.data.metrics
    assert "loss/train/batch" not in run.data.metrics


def test_an_object_and_an_image_become_artifacts(mlflow):
    logger, runner = logger_22(), v22.dl.SupervisedRunner()
    logger.log_artifact("table", runner, artifact={"a": 1})
    logger.log_image("map", np.zeros((2, 2, 3), np.uint8), runner, scope="epoch")
    stored = {it.name: it for it in Path("store").glob("*/*/artifacts/*")}
    assert sorted(stored) == ["map_epoch-0000.png", "table"]
    assert pickle.loads(stored["table"].read_bytes()) == {"a": 1}


def test_21_nests_a_run_for_each_stage_of_a_config(mlflow):
    class Runner(v21.dl.SupervisedConfigRunner):
        def get_loaders(self, stage):
            return training()["loaders"]

    keys = {"input_key": "logits", "target_key": "targets", "metric_key": "loss"}
    stage = {
        "criterion": {"_target_": "CrossEntropyLoss"},
        "callbacks": {"loss": {"_target_": "CriterionCallback", **keys}},
    }
    config = {
        "args": {"name": "whole"},
        "model": {"_target_": "Linear", "in_features": 4, "out_features": 3},
        "loggers": {"m": {"_target_": "MLflowLogger", "experiment": "digits"}},
        "stages": {"first": {**stage, "num_epochs": 2}, "second": {**stage, "num_epochs": 1}},
    }
    Runner(config).run()
    runs = mlflow_runs("digits")
    assert {name: it.info.status for name, it in runs.items()} == dict.fromkeys(
        ("whole", "first", "second"), "FINISHED"
    )
    for name, epochs in (("first", [1, 2]), ("second", [3])):
        run = runs[name]
        assert run.data.tags["mlflow.parentRunId"] == runs["whole"].info.run_id
        assert list(mlflow_curves(run)["loss/valid/epoch"]) == epochs
        assert run.data.params["num_epochs"] == str(len(epochs))
        assert run.data.params["model/in_features"] == "4"


def test_lightnings_own_logger_gets_names_that_a_file_store_can_hold(mlflow):
    logger = MLFlowLogger("digits", tracking_uri=mlflow.get_tracking_uri())
    module = bridge.wrap(v22.dl.SupervisedRunner(), **training())
    Trainer(max_epochs=1, logger=logger, log_every_n_steps=1).fit(module)
    names = logger.experiment.get_run(logger.run_id).data.metrics.keys()
    assert {"train/loss", "train/loss_batch", "valid/loss_std"} <= names
