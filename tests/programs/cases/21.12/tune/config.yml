args: {expdir: src, baselogdir: logs, seed: 5}
runner: {_target_: SupervisedConfigRunner}
study:
  sampler: {_target_: RandomSampler, seed: 1}
  pruner: {_target_: MedianPruner, n_startup_trials: 1}
model:
  _target_: programs.parts.Net
  hidden: "trial.suggest_int('hidden', 4, 16)"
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
      lr: "trial.suggest_float('lr', 0.05, 2, log=True)"
    callbacks:
      loss:
        _target_: CriterionCallback
        input_key: logits
        target_key: targets
        metric_key: loss
      optimizer: {_target_: OptimizerCallback, metric_key: loss}
      pruning:
        _target_: OptunaPruningCallback
        loader_key: valid
        metric_key: loss
        minimize: true
