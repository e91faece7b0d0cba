"""Lightning's loggers and callbacks, given to a legacy project."""

import csv
from pathlib import Path

import lightning
import numpy as np
import pytest
import yaml
from lightning.pytorch.loggers import TensorBoardLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import bridge
from bridge.compat.v19 import dl as dl19
from bridge.compat.v22 import dl as dl22
from tests.parts import training
from tests.projects import write_project

pytestmark = pytest.mark.usefixtures("folder")
LOGGER = {"class_path": "lightning.pytorch.loggers.CSVLogger", "init_args": {"save_dir": "csv"}}


@pytest.mark.parametrize(
    ("block", "flags"),
    [
        ({"logger": LOGGER}, []),
        ({"logger": False}, ["--trainer.logger", "CSVLogger", "--trainer.logger.save_dir", "csv"]),
    ],
    ids=["block", "flags over block"],
)
def test_one_logger_gets_all_stages_on_a_growing_step(block, flags):
    overlay = {"stages": {"second": {}}, "trainer": {**block, "log_every_n_steps": 2}}
    runner = bridge.fit(*write_project(overlay=overlay), *flags)
    (run,) = Path("csv/lightning_logs").iterdir()
    with (run / "metrics.csv").open() as file:
        table = list(csv.DictReader(file))
    assert [int(row["step"]) for row in table] == [1, 2, 4, 5]
    assert [bool(row["train/loss/batch"]) for row in table] == [True, False, True, False]
    assert float(table[-1]["valid/loss"]) == runner.state.metrics.valid_values["loss"]
    assert "optimizer: SGD" in (run / "hparams.yaml").read_text()


def test_a_native_callback_is_named_by_a_flag():
    saver = yaml.safe_dump({"class_path": "ModelCheckpoint"}, default_flow_style=True)
    bridge.fit(*write_project(), f"--trainer.callbacks+={saver}", "--trainer.callbacks.dirpath=own")
    assert [path.name for path in Path("own").iterdir()] == ["epoch=0-step=3.ckpt"]


@pytest.mark.parametrize("dl", [dl19, dl22], ids=["19", "22"])
def test_a_native_callback_works_in_the_old_list(dl):
    class Native(lightning.Callback):
        def on_validation_end(self, trainer, module):
            seen.append((trainer.global_step, "valid/loss" in trainer.callback_metrics))

    seen = []
    dl.SupervisedRunner().train(**training(), num_epochs=2, callbacks=[Native()])
    assert seen == [(5, True), (10, True)]


def test_an_image_reaches_a_logger_that_takes_images():
    class Painter(dl22.Callback):
        def on_loader_end(self, runner):
            runner.log_image(tag="sample", image=np.zeros((4, 6, 3), dtype=np.uint8))

    logger = TensorBoardLogger("boards")
    module = bridge.wrap(dl22.SupervisedRunner(), **training(callbacks=[Painter(0)]))
    lightning.Trainer(max_epochs=1, logger=logger).fit(module)
    (image,) = EventAccumulator(logger.log_dir).Reload().Images("valid/sample")
    assert (image.step, image.height, image.width) == (4, 4, 6)
