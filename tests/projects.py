"""A small Catalyst 19 config project, written to the working folder."""

from pathlib import Path

import yaml

SOURCE = """
import torch
from catalyst.dl import ConfigExperiment, SupervisedRunner as Runner, registry
from torch.utils.data import TensorDataset

@registry.Model
class Net(torch.nn.Linear):
    def __init__(self, name="net"):
        super().__init__(4, 3)
        self.name = name

class Experiment(ConfigExperiment):
    def get_datasets(self, stage, shift=0):
        features = torch.randn(24, 4, generator=torch.Generator().manual_seed(0))
        labels = features[:, :3].argmax(dim=1)
        valid = TensorDataset(features, (labels + shift) % 3)
        return {"train": TensorDataset(features, labels), "valid": valid}
"""

CONFIG = """\
model_params:
  model: Net
args:
  expdir: src
  logdir: logs
stages:
  data_params:
    batch_size: 8
    num_workers: 0
  criterion_params:
    criterion: CrossEntropyLoss
  optimizer_params:
    optimizer: SGD
    lr: 0.5
  callbacks_params:
    loss:
      callback: CriterionCallback
    optimizer:
      callback: OptimizerCallback
    saver:
      callback: CheckpointCallback
  train: {}
"""


def write_project(more_source="", overlay=None, suffix=".yml"):
    """Returns the config files."""
    Path("src").mkdir(exist_ok=True)
    Path("src/__init__.py").write_text(SOURCE + more_source)
    Path(f"config{suffix}").write_text(CONFIG)
    Path("requirements.txt").write_text("catalyst==19.11.1\n")
    if overlay is None:
        return [f"config{suffix}"]
    Path("overlay.yml").write_text(yaml.safe_dump(overlay, sort_keys=False))
    return [f"config{suffix}", "overlay.yml"]
