# A Catalyst 22.04 project: python -m bridge fit configs/targets/config.yml

# Everything is built top to bottom before the runner seeds, so the config seeds first.
seed:
  _target_: catalyst.utils.set_global_seed
  _mode_: call
  seed: 7

runner:
  _target_: catalyst.runners.SupervisedRunner
  model:
    _var_: model
    _target_: torch.nn.Sequential
    args:
      - {_target_: torch.nn.Linear, in_features: 64, out_features: 128}
      - {_target_: torch.nn.ReLU}
      - {_target_: torch.nn.Dropout, p: 0.1}
      - {_target_: torch.nn.Linear, in_features: 128, out_features: 10}

run:
  - _call_: train
    criterion:
      _target_: torch.nn.CrossEntropyLoss
    optimizer:
      _target_: torch.optim.Adam
      params: {_var_: model.parameters}
      lr: 1e-2
    loaders:
      train:
        _target_: torch.utils.data.DataLoader
        dataset: {_target_: configs.targets.data.Digits, start: 500, stop: 1797}
        batch_size: 32
        shuffle: true
      valid:
        _target_: torch.utils.data.DataLoader
        dataset: {_target_: configs.targets.data.Digits, start: 0, stop: 250}
        batch_size: 64
    callbacks:
      - &accuracy
        _target_: catalyst.callbacks.AccuracyCallback
        input_key: logits
        target_key: targets
    num_epochs: 6
    logdir: logs/targets
    valid_loader: valid
    valid_metric: accuracy01
    minimize_valid_metric: false
    load_best_on_end: true

  - _call_: evaluate_loader
    loader:
      _target_: torch.utils.data.DataLoader
      dataset: {_target_: configs.targets.data.Digits, start: 250, stop: 500}
      batch_size: 64
    callbacks: [*accuracy]
