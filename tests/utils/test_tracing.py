from types import SimpleNamespace

import pytest
import torch
from torch import nn

import bridge
from bridge.compat.v20 import utils
from bridge.notices import BridgeWarning

FEATURES = torch.tensor([[1.0, 2.0]])

PROJECT = """
import torch
from catalyst import registry
from catalyst.dl import ConfigExperiment, SupervisedRunner as Runner

registry.Model(TracedLinear=torch.nn.Linear)


class Experiment(ConfigExperiment):
    def get_datasets(self, stage, **kwargs):
        rows = torch.utils.data.TensorDataset(torch.eye(2), torch.ones(2, 1))
        return {"train": rows, "valid": rows}
"""

CONFIG = """
args: {expdir: traced_project, logdir: logs}
model_params: {model: TracedLinear, in_features: 2, out_features: 1}
stages:
  only:
    stage_params: {num_epochs: 1}
    data_params: {batch_size: 2}
    criterion_params: {criterion: MSELoss}
    optimizer_params: {optimizer: SGD, lr: 0.1}
"""


def test_a_trace_of_a_checkpoint_keeps_its_weights_and_leaves_the_runner_alone(tmp_path):
    best, model = nn.Linear(2, 1), nn.Linear(2, 1)
    (tmp_path / "checkpoints").mkdir()
    torch.save({"model_state_dict": best.state_dict()}, tmp_path / "checkpoints/best.pth")
    runner = SimpleNamespace(model=model, logdir=tmp_path, device="cpu", input={"input": FEATURES})
    before = model(FEATURES)

    traced = utils.trace_model_from_runner(runner, "best")

    assert torch.equal(traced(FEATURES), best(FEATURES))
    assert torch.equal(model(FEATURES), before)
    assert model.training and model.weight.requires_grad


def test_a_log_folder_can_be_traced_and_quantized(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "traced_project").mkdir()
    (tmp_path / "traced_project/__init__.py").write_text(PROJECT)
    (tmp_path / "config.yml").write_text(CONFIG)
    bridge.fit("config.yml", catalyst="20.12")
    weights = torch.load("logs/checkpoints/best.pth")["model_state_dict"]

    traced = utils.trace_model_from_checkpoint(tmp_path / "logs", "forward", "best")
    utils.save_quantized_model(utils.quantize_model_from_checkpoint("logs", "best"), "logs", "best")

    torch.testing.assert_close(traced(FEATURES), FEATURES @ weights["weight"].T + weights["bias"])
    assert (tmp_path / "logs/quantized/best_quantized.pth").is_file()


def test_the_tracers_options_reach_it():
    def predict(model, batch, **options):
        return model(batch, **options)

    traced = utils.trace_model(nn.ReLU(), predict, FEATURES, predict_params={"check_trace": False})

    assert traced(-FEATURES).tolist() == [[0, 0]]


def test_an_opt_level_is_named_and_reported():
    assert utils.get_trace_name("forward", opt_level="O1") == "traced-forward-opt_O1.pth"
    with pytest.warns(BridgeWarning, match="opt_level"):
        utils.trace_model(nn.ReLU(), lambda model, batch: model(batch), FEATURES, opt_level="O1")
