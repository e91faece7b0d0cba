# A Catalyst 20.12 project: python -m bridge fit configs/digits_20/config.yml
model_params:
  model: DigitNet
  hidden: 128
  dropout: 0.1

args:
  expdir: configs/digits_20/src
  logdir: logs/digits_20

stages:
  data_params:
    batch_size: 32
    valid_rows: 360

  stage_params:
    num_epochs: 8
    main_metric: accuracy01
    minimize_metric: False

  criterion_params:
    criterion: CrossEntropyLoss

  train:
    optimizer_params:
      optimizer: AdamW
      lr: 1e-3
      weight_decay: 0.01
    scheduler_params:
      scheduler: OneCycleLRWithWarmup
      num_steps: 8
      warmup_steps: 2
      lr_range: [0.01, 0.0001]
      momentum_range: [0.85, 0.95]
    callbacks_params:
      accuracy:
        callback: AccuracyCallback
        num_classes: 10
