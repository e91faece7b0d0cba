# A Catalyst 21.12 project: python -m bridge fit configs/stages/config.yml
args:
  expdir: configs/stages/src
  logdir: logs/stages

runner:
  _target_: SupervisedConfigRunner

model:
  _target_: DigitNet
  hidden: 64
  dropout: 0.2

stages:
  warmup:
    num_epochs: 8
    loaders: &loaders
      batch_size: 32
      datasets:
        train: {_target_: Digits, start: 360, stop: 1797}
        valid: {_target_: Digits, start: 0, stop: 360}
    criterion: &criterion
      _target_: CrossEntropyLoss
    optimizer:
      _target_: Adam
      lr: 1e-2
    callbacks: &callbacks
      loss:
        _target_: CriterionCallback
        input_key: logits
        target_key: targets
        metric_key: loss
      optimizer:
        _target_: OptimizerCallback
        metric_key: loss
      accuracy:
        _target_: AccuracyCallback
        input_key: logits
        target_key: targets
        topk_args: [1]
      saver:
        _target_: CheckpointCallback
        use_runner_logdir: true
        use_logdir_postfix: true
        loader_key: valid
        metric_key: accuracy01
        minimize: false
        load_on_stage_end: best

  # Goes on with the same model, which the stage before left at its best epoch.
  finetune:
    num_epochs: 4
    loaders: *loaders
    criterion: *criterion
    optimizer:
      _target_: SGD
      lr: 0.02
      momentum: 0.9
    scheduler:
      _target_: CosineAnnealingLR
      T_max: 4
    callbacks:
      <<: *callbacks
      scheduler:
        _target_: SchedulerCallback
