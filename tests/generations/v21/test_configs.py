"""Config and Hydra runners, and `fit` on 21.x."""

import copy
from pathlib import Path

import pytest
import torch
import yaml
from bridge.compat.v21.runners.hydra import SupervisedHydraRunner

import bridge
from bridge.errors import BridgeError
from bridge.notices import BridgeWarning
from tests.parts import assert_same, make_loaders, make_model, plain_loop, rows

PACKAGE = """
from catalyst.registry import Registry
from .parts import GaussianNoise

Registry(GaussianNoise)
"""
PARTS = """
import builtins
import torch
from tests.parts import rows

builtins.print("parts imported")

class GaussianNoise(torch.nn.Linear):
    def __init__(self):
        super().__init__(4, 3)

class Rows(torch.utils.data.TensorDataset):
    def __init__(self):
        super().__init__(*rows(16).tensors)
"""
CONFIG = """\
args: {expdir: src, logdir: logs}
runner: {_target_: SupervisedConfigRunner}
model: {_target_: GaussianNoise}
stages:
  train:
    loaders:
      batch_size: 8
      datasets: {train: {_target_: src.parts.Rows}}
    criterion: {_key_value: true, main: {_target_: CrossEntropyLoss}}
    optimizer: {_target_: SGD, lr: 0.5}
    callbacks:
      loss:
        {_target_: CriterionCallback, input_key: logits, target_key: targets, metric_key: loss,
         criterion_key: main}
      optimizer: {_target_: OptimizerCallback, metric_key: loss}
"""


def fit(*words, overlay=None, config=CONFIG, catalyst="21.12", **flags):
    Path("src").mkdir(exist_ok=True)
    Path("src/__init__.py").write_text(PACKAGE)
    Path("src/parts.py").write_text(PARTS)
    Path("config.yml").write_text(config)
    Path("overlay.yml").write_text(yaml.safe_dump(overlay or {}))
    return bridge.fit("config.yml", "overlay.yml", *words, catalyst=catalyst, **flags)


def test_the_expdir_is_imported_once_and_its_class_wins_over_a_built_in_one(capsys):
    runner = fit()
    assert capsys.readouterr().out.count("parts imported") == 1
    assert type(runner.model).__module__ == "src.parts"


def test_a_criterion_may_be_called_cls():
    assert list(fit(config=CONFIG.replace("main", "cls")).criterion) == ["cls"]


def test_key_value_criteria_are_saved():
    assert list(fit().criterion) == ["main"]
    assert "criterion_main_state_dict" in torch.load("logs/checkpoints/last_full.pth")


def test_a_config_runs_without_a_logdir():
    assert fit("--args/logdir=none:str").global_batch_step == 2
    assert not Path("logs").exists()


def test_the_configs_seed_loses_with_a_warning():
    with pytest.warns(BridgeWarning, match="`seed: 3` loses"):
        assert fit(overlay={"args": {"seed": 3}}).seed == 42


def test_resume_loads_where_the_only_stage_is_named_infer():
    trained = fit().model.state_dict()
    config = CONFIG.replace("  train:\n", "  infer:\n").replace("{train:", "{infer:")
    with pytest.warns(BridgeWarning, match="ignored it in a stage named infer"):
        runner = fit(config=config, resume="logs/checkpoints/last.pth")
    assert_same(runner.model, trained)


@pytest.mark.parametrize(
    ("catalyst", "source", "file"),
    [("21.12", "best_full", "best"), ("21.09", "best", "best"), ("21.09", None, "last")],
)
def test_a_stage_named_infer_runs_on_trained_weights(catalyst, source, file):
    saver = {"_target_": "CheckpointCallback", "logdir": "out"}
    worst_first = {**saver, "loader_key": "train", "metric_key": "loss", "minimize": False}
    stages = {
        "train": {"num_epochs": 2, "callbacks": {"saver": worst_first}},
        "infer": {
            "loaders": {"datasets": {"infer": {"_target_": "src.parts.Rows"}}},
            "callbacks": {"saver": {**saver, "load_on_stage_start": source}},
        },
    }
    runner = fit(overlay={"stages": stages}, catalyst=catalyst)
    saved = torch.load(f"out/{file}.pth")
    assert saved["stage_epoch_step"] == (1 if file == "best" else 2)
    assert_same(runner.model, saved["model_state_dict"])


def test_a_flag_of_another_generation_is_refused():
    with pytest.raises(BridgeError, match="--stages/STAGE/num_epochs=3:int"):
        fit(num_epochs=3)


def test_21_07_schedules_the_optimizer_that_trains():
    more = {
        "scheduler": {"_target_": "StepLR", "step_size": 1},
        "callbacks": {"scheduler": {"_target_": "SchedulerCallback"}},
    }
    with pytest.warns(BridgeWarning, match="scheduled a copy"):
        runner = fit(overlay={"stages": {"train": more}}, catalyst="21.07")
    assert runner.optimizer.param_groups[0]["lr"] == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("_target_: SGD", "_target_: SDG", r"config.yml:10: .*`SDG`"),
        ("lr: 0.5", "rate: 0.5", r"config.yml:10: SGD has no argument `rate`"),
        ("batch_size: 8", "batchsize: 8", r"(?s)config.yml:7: .*did you mean `batch_size`"),
        ("{_target_: SGD, lr: 0.5}", "SGD", r"config.yml:10: `optimizer` must be a mapping"),
        ("{_target_: SupervisedConfigRunner}", "{}", r"config.yml:2: the config names no runner"),
    ],
)
def test_a_mistake_is_reported_with_its_line(old, new, message):
    with pytest.raises(BridgeError, match=message):
        fit(config=CONFIG.replace(old, new))


def test_a_hydra_runner_calls_functions_and_honours_its_seed():
    callback = "bridge.compat.v21.dl.{}Callback".format
    keys = {"input_key": "logits", "target_key": "targets", "metric_key": "loss"}
    stage = {
        "num_epochs": 2,
        "loaders": {
            "batch_size": 8,
            "datasets": {"train": {"_target_": f"{rows.__module__}.rows", "count": 40}},
        },
        "criterion": {"_target_": "torch.nn.CrossEntropyLoss"},
        "optimizer": {"_target_": "torch.optim.SGD", "lr": 0.2},
        "callbacks": {
            "loss": {"_target_": callback("Criterion"), **keys},
            "step": {"_target_": callback("Optimizer"), "metric_key": "loss"},
        },
    }
    model = {"_target_": f"{make_model.__module__}.make_model"}
    config = {"args": {"seed": 45}, "model": model, "stages": {"train": stage}}
    runner = SupervisedHydraRunner(cfg=copy.deepcopy(config)).run()
    plain = {"model": make_model(), "criterion": torch.nn.CrossEntropyLoss()}
    plain["optimizer"] = torch.optim.SGD(plain["model"].parameters(), lr=0.2)
    expected = plain_loop({**plain, "loaders": make_loaders()}, 2, first_epoch=4)[-1]
    assert_same(runner.model, expected)


def test_the_example_learns(monkeypatch, folder):
    monkeypatch.chdir(Path(bridge.__file__).parents[1])
    runner = bridge.fit("configs/stages/config.yml", logdir=folder / "logs")
    assert runner.epoch_metrics["valid"]["accuracy01"] > 0.9
    assert (folder / "logs/checkpoints/best.pth").exists()
