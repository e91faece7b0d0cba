args:
  expdir: src
  logdir: logs

model_params:
  model: Net

stages:
  data_params:
    batch_size: 16
    num_workers: 0
    loaders_params:
      train:
        batch_size: 24
  state_params:
    num_epochs: 3
  criterion_params:
    criterion: CrossEntropyLoss
  callbacks_params:
    history:
      callback: History
    optimizer:
      callback: OptimizerCallback

  # No epoch after the first can gain `min_delta`, so the stage stops early.
  warm:
    state_params:
      num_epochs: 5
    optimizer_params:
      optimizer: Adam
      lr: 0.02
      weight_decay: 0.1
    scheduler_params:
      scheduler: StepLR
      step_size: 1
      gamma: 0.5
    callbacks_params:
      optimizer:
        accumulation_steps: 3
        grad_clip_params:
          func: clip_grad_norm_
          max_norm: 0.3
      stop:
        callback: EarlyStoppingCallback
        patience: 2
        min_delta: 10

  tune:
    optimizer_params:
      optimizer: SGD
      lr: 0.1
      momentum: 0.9
    scheduler_params:
      scheduler: OneCycleLRWithWarmup
      num_steps: 3
      warmup_steps: 1
      lr_range: [0.4, 0.01]
    callbacks_params:
      saver:
        callback: CheckpointCallback
        save_n_best: 2
