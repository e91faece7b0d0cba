"""A small project with several stages for each generation. Its model says when it trains."""

from pathlib import Path

from tests.projects import CONFIG, SOURCE

TELLS = """
def forward(self, rows):
    Path("trained").touch()
    return torch.nn.Linear.forward(self, rows)
from pathlib import Path
Net.forward = forward
"""

STAGED = f"""\
{CONFIG}\
  second: {{}}
  third:
    state_params:
      num_epochs: 1
      main_metric: loss
      valid_loader: valid
    optimizer_params:
      optimizer: Adam
      lr: 0.001
    scheduler_params:
      scheduler: ReduceLROnPlateau
      factor: 0.25
    callbacks_params:
      rate:
        callback: SchedulerCallback
        reduce_metric: loss
      stop:
        callback: EarlyStoppingCallback
        patience: 3
        metric: loss
"""

PARTS = """
import torch

class Net(torch.nn.Linear):
    def __init__(self, name="net"):
        super().__init__(4, 3)

class Rows(torch.utils.data.TensorDataset):
    def __init__(self):
        features = torch.randn(24, 4, generator=torch.Generator().manual_seed(0))
        super().__init__(features, features[:, :3].argmax(dim=1))
"""

CONFIG_21 = """\
args:
  expdir: src
  logdir: logs
runner: {_target_: SupervisedConfigRunner}
model: {_target_: src.Net}
stages:
  first: &first
    loaders:
      batch_size: 8
      datasets: {train: {_target_: src.Rows}, valid: {_target_: src.Rows}}
    criterion: {_target_: CrossEntropyLoss}
    optimizer: {_target_: SGD, lr: 0.5}
    callbacks: &callbacks
      loss: {_target_: CriterionCallback, input_key: logits, target_key: targets, metric_key: loss}
      optimizer: {_target_: OptimizerCallback, metric_key: loss}
  third:
    <<: *first
    num_epochs: 1
    optimizer:
      _target_: Adam
      lr: 0.001
    scheduler:
      _target_: ReduceLROnPlateau
      factor: 0.25
    callbacks:
      <<: *callbacks
      rate: {_target_: SchedulerCallback, loader_key: valid, metric_key: loss}
      saver: {_target_: CheckpointCallback, logdir: logs, minimize: true, loader_key: valid,
              metric_key: loss}
      stop:
        _target_: EarlyStoppingCallback
        patience: 3
        minimize: true
        loader_key: valid
        metric_key: loss
"""

CONFIG_22 = """\
seed: {_target_: catalyst.utils.set_global_seed, _mode_: call, seed: 7}
runner:
  _target_: catalyst.runners.SupervisedRunner
  model: {_var_: model, _target_: src.Net}
run:
  - &first
    _call_: train
    criterion: {_target_: torch.nn.CrossEntropyLoss}
    optimizer: {_target_: torch.optim.SGD, params: {_var_: model.parameters}, lr: 0.5}
    loaders:
      train: &loader
        {_target_: torch.utils.data.DataLoader, dataset: {_target_: src.Rows}, batch_size: 8}
      valid: *loader
  - <<: *first
    num_epochs: 1
    logdir: logs
    valid_loader: valid
    valid_metric: loss
    minimize_valid_metric: true
    optimizer:
      _var_: optimizer
      _target_: torch.optim.Adam
      params: {_var_: model.parameters}
      lr: 0.001
    scheduler:
      _target_: torch.optim.lr_scheduler.ReduceLROnPlateau
      optimizer: {_var_: optimizer}
      factor: 0.25
    callbacks:
      - {_target_: catalyst.dl.SchedulerCallback, loader_key: valid, metric_key: loss}
      - _target_: catalyst.callbacks.EarlyStoppingCallback
        patience: 3
        minimize: true
        loader_key: valid
        metric_key: loss
"""

PROJECTS = {
    "19": (STAGED, SOURCE),
    "20": (STAGED.replace("reduce_metric", "reduced_metric"), SOURCE),
    "21": (CONFIG_21, PARTS),
    "22": (CONFIG_22, PARTS),
}


def write(release, *changes, source=""):
    """Each change replaces the last place that has its old text. Returns their line numbers."""
    text, code = PROJECTS[release]
    lines = []
    for old, new in changes:
        before, found, after = text.rpartition(old)
        assert found, old
        text = before + new + after
        lines.append(before.count("\n") + 1)
    Path("src").mkdir(exist_ok=True)
    Path("src/__init__.py").write_text(code + TELLS + source)
    Path("c.yml").write_text(text)
    return lines
