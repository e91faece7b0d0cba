vals: {rate: 0.1}
args: {expdir: src, seed: 5}
experiment: {_target_: catalyst.experiments.hydra_config.HydraConfigExperiment, _recursive_: false}
runner: {_target_: src.Runner}
models:
  net: {_target_: programs.parts.Net}
stages:
  train:
    params: {num_epochs: 2, logdir: .}
    transforms:
      train: {_target_: torch.nn.Tanh}
    datasets:
      train: {_target_: programs.parts.Digits, start: 0, stop: 64}
      valid: {_target_: programs.parts.Digits, start: 64, stop: 96}
    loaders:
      train: {batch_size: 16, shuffle: true}
      valid: {batch_size: 32}
    criterions:
      main: {_target_: torch.nn.CrossEntropyLoss}
    optimizers:
      main:
        _target_: torch.optim.SGD
        _convert_: all
        lr: ${vals.rate}
        weight_decay: 0.1
        models: net
    schedulers:
      main: {_target_: torch.optim.lr_scheduler.StepLR, optimizer: main, step_size: 1}
    callbacks:
      loss: {_target_: catalyst.dl.CriterionCallback, criterion_key: main}
      optimizer: {_target_: catalyst.dl.OptimizerCallback, optimizer_key: main}
      scheduler: {_target_: catalyst.dl.SchedulerCallback, scheduler_key: main}
