"""A config of each generation names the collate function, and runs with `--check`."""

from pathlib import Path

import pytest

SOURCE = """
import torch
from catalyst import dl

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.spare = torch.nn.Linear(3, 2), torch.nn.Parameter(torch.ones(7))

    def forward(self, images):
        print("batch", list(images.shape), int(images.sum()))
        return self.head(images.mean((2, 3)))

class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return torch.ones(3, 2 + index, 5 - index), index

def datasets(self, stage, **_):
    return {"train": Images(), "valid": Images()}
"""
EXPERIMENT = """
from catalyst.dl import SupervisedRunner as Runner, registry
registry.Model(Net)
Experiment = type("Experiment", (dl.ConfigExperiment,), {"get_datasets": datasets})
"""
RUNNER = """
from catalyst.registry import REGISTRY

class ImageRunner(dl.SupervisedConfigRunner):
    get_datasets = datasets

REGISTRY.add(ImageRunner, Net)
"""
PADDED = "{_target_: bridge.model_utils.pad_collate, pad_size_divisor: 4, pad_value: -1}"
OWN = f"{{train: {{collate_fn: {PADDED}}}, valid: {{collate_fn: bridge.model_utils.pad_collate}}}}"
EARLY = f"""
model_params: {{model: Net}}
args: {{expdir: src, logdir: logs}}
stages:
  data_params: {{batch_size: 2, num_workers: 0, loaders_params: {OWN}}}
  criterion_params: {{criterion: CrossEntropyLoss}}
  optimizer_params: {{optimizer: SGD, lr: 0.1}}
  callbacks_params:
    loss: {{callback: CriterionCallback}}
    optimizer: {{callback: OptimizerCallback}}
  train: {{}}
"""
LATER = f"""
args: {{expdir: src, logdir: logs}}
runner: {{_target_: ImageRunner}}
engine: {{_target_: DeviceEngine}}
model: {{_target_: Net}}
stages:
  train:
    num_epochs: 1
    loaders: {{batch_size: 2, num_workers: 0, loaders_params: {OWN}}}
    criterion: {{_target_: CrossEntropyLoss}}
    optimizer: {{_target_: SGD, lr: 0.1}}
    callbacks:
      loss:
        {{_target_: CriterionCallback, input_key: logits, target_key: targets, metric_key: loss}}
      optimizer: {{_target_: OptimizerCallback, metric_key: loss}}
"""
LOADER = "_target_: torch.utils.data.DataLoader, dataset: {_target_: src.Images}, batch_size: 2"
LAST = f"""
runner: {{_target_: catalyst.runners.SupervisedRunner}}
run:
  - _call_: train
    model: {{_var_: model, _target_: src.Net}}
    criterion: {{_target_: torch.nn.CrossEntropyLoss}}
    optimizer: {{_target_: torch.optim.SGD, params: {{_var_: model.parameters}}, lr: 0.1}}
    loaders:
      train: {{{LOADER}, collate_fn: {PADDED}}}
      valid: {{{LOADER}, collate_fn: {{_target_: bridge.model_utils.pad_collate}}}}
"""
PROJECTS = {
    "19.11": (EXPERIMENT, EARLY),
    "20.03": (EXPERIMENT, EARLY),
    "20.12": (EXPERIMENT, EARLY),
    "21.05": (RUNNER, LATER),
    "21.12": (RUNNER, LATER),
    "22.04": ("", LAST),
}


def fit(command, release, source, config):
    Path("src").mkdir()
    Path("src/__init__.py").write_text(SOURCE + source)
    Path("config.yml").write_text(config)
    return command("fit", "config.yml", "--catalyst", release, "--check")


@pytest.mark.parametrize("release", PROJECTS)
def test_a_config_pads_its_batches_and_check_names_the_spare_parameter(command, release):
    done = fit(command, release, *PROJECTS[release])
    assert done.returncode == 0, done.stderr
    ones = 3 * (2 * 5 + 3 * 4)
    assert f"batch [2, 3, 4, 8] {ones - (2 * 3 * 4 * 8 - ones)}" in done.stdout
    assert f"batch [2, 3, 3, 5] {ones}" in done.stdout
    assert "does not reach spare of shape [7]\n" in done.stderr


@pytest.mark.parametrize(
    ("named", "words"),
    [("bridge.model_utils.pad_colate", "did you mean `pad_collate`"), ("{a: 1}", "no function")],
)
def test_a_collate_function_that_cannot_be_found_is_explained(command, named, words):
    done = fit(command, "20.12", EXPERIMENT, EARLY.replace(PADDED, named))
    assert done.returncode == 2 and words in done.stderr
