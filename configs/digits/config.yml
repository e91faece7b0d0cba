# A Catalyst 19.11 project: python -m bridge fit configs/digits/config.yml
model_params:
  model: DigitNet
  channels: 32
  dropout: 0.2

args:
  expdir: configs/digits/src
  logdir: logs/digits

stages:
  data_params:
    batch_size: 32
    num_workers: 0
    valid_rows: 360

  state_params:
    main_metric: accuracy01
    minimize_metric: False

  criterion_params:
    criterion: CrossEntropyLoss

  callbacks_params:
    loss:
      callback: CriterionCallback
    optimizer:
      callback: OptimizerCallback
    accuracy:
      callback: AccuracyCallback
    saver:
      callback: CheckpointCallback

  warmup:
    state_params:
      num_epochs: 6
    optimizer_params:
      optimizer: Adam
      lr: 3e-3
      weight_decay: 1e-4

  # Starts from the best epoch of the stage before.
  finetune:
    state_params:
      num_epochs: 4
    optimizer_params:
      optimizer: SGD
      lr: 0.01
      momentum: 0.9
      layerwise_params:
        features.*:
          lr: 0.003
    scheduler_params:
      scheduler: MultiStepLR
      milestones: [2]
      gamma: 0.3
    callbacks_params:
      scheduler:
        callback: SchedulerCallback
