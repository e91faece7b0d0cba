seed: {_target_: catalyst.utils.set_global_seed, _mode_: call, seed: 3}
study:
  _target_: optuna.create_study
  _mode_: call
  direction: minimize
  sampler: {_target_: optuna.samplers.RandomSampler, seed: 1}
runner:
  _target_: catalyst.runners.SupervisedRunner
  model:
    _var_: model
    _target_: programs.parts.Net
    hidden: {_var_: trial.suggest_int, name: hidden, low: 4, high: 16}
run:
  - _call_: train
    criterion: {_target_: torch.nn.CrossEntropyLoss}
    optimizer:
      _target_: torch.optim.SGD
      params: {_var_: model.parameters}
      lr: {_var_: trial.suggest_float, name: lr, low: 0.05, high: 1}
    loaders:
      train:
        _target_: torch.utils.data.DataLoader
        dataset: {_target_: programs.parts.Digits, start: 0, stop: 64}
        batch_size: 16
        shuffle: true
    callbacks:
      - _target_: catalyst.callbacks.OptunaPruningCallback
        trial: {_var_: trial}
        loader_key: train
        metric_key: loss
        minimize: true
    num_epochs: 2
    valid_loader: train
    valid_metric: loss
