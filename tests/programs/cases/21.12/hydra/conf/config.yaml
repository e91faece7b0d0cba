rate: 0.1
args: {expdir: src, logdir: logs, seed: 5}
runner: {_target_: catalyst.runners.SupervisedHydraRunner, _recursive_: false}
model:
  _target_: programs.parts.Net
  hidden: 8
stages:
  train:
    num_epochs: 2
    loaders:
      batch_size: 16
      num_workers: 0
      datasets:
        train: {_target_: programs.parts.Digits, start: 0, stop: 64}
        valid: {_target_: programs.parts.Digits, start: 64, stop: 96}
    criterion: {_target_: torch.nn.CrossEntropyLoss}
    optimizer:
      _target_: torch.optim.SGD
      _convert_: all
      lr: ${rate}
    callbacks:
      loss:
        _target_: catalyst.dl.CriterionCallback
        input_key: logits
        target_key: targets
        metric_key: loss
      optimizer: {_target_: catalyst.dl.OptimizerCallback, metric_key: loss}
      saver: {_target_: catalyst.dl.CheckpointCallback, logdir: logs}
