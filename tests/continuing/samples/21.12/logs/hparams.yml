args:
  expdir: src
  logdir: logs
  configs:
  - config.yml
  seed: 42
  apex: false
  amp: false
  fp16: false
  ddp: false
runner: {}
model:
  _target_: Net
  hidden: 6
stages:
  first:
    num_epochs: 6
    loaders:
      batch_size: 8
    criterion:
      _target_: CrossEntropyLoss
    optimizer:
      _target_: SGD
      lr: 0.2
      momentum: 0.5
      weight_decay: 0.05
    scheduler:
      _target_: ReduceLROnPlateau
      patience: 0
      factor: 0.5
    callbacks:
      loss:
        _target_: CriterionCallback
        input_key: logits
        target_key: targets
        metric_key: loss
      accuracy:
        _target_: AccuracyCallback
        input_key: logits
        target_key: targets
        num_classes: 3
      schedule:
        _target_: SchedulerCallback
        loader_key: valid
        metric_key: loss
      stop:
        _target_: EarlyStoppingCallback
        loader_key: valid
        metric_key: loss
        patience: 2
        minimize: true
      optimizer:
        _target_: OptimizerCallback
        metric_key: loss
        grad_clip_fn: clip_grad_norm_
        grad_clip_params:
          max_norm: 0.3
      saver:
        _target_: CheckpointCallback
        logdir: logs/checkpoints
        loader_key: valid
        metric_key: loss
        minimize: true
  second:
    num_epochs: 6
    loaders:
      batch_size: 8
    criterion:
      _target_: CrossEntropyLoss
    optimizer:
      _target_: SGD
      lr: 0.2
      momentum: 0.5
      weight_decay: 0.05
    scheduler:
      _target_: ReduceLROnPlateau
      patience: 0
      factor: 0.5
    callbacks:
      loss:
        _target_: CriterionCallback
        input_key: logits
        target_key: targets
        metric_key: loss
      accuracy:
        _target_: AccuracyCallback
        input_key: logits
        target_key: targets
        num_classes: 3
      schedule:
        _target_: SchedulerCallback
        loader_key: valid
        metric_key: loss
      stop:
        _target_: EarlyStoppingCallback
        loader_key: valid
        metric_key: loss
        patience: 2
        minimize: true
      optimizer:
        _target_: OptimizerCallback
        metric_key: loss
        grad_clip_fn: clip_grad_norm_
        grad_clip_params:
          max_norm: 0.3
        accumulation_steps: 4
      saver:
        _target_: CheckpointCallback
        logdir: logs/checkpoints
        loader_key: valid
        metric_key: loss
        minimize: true
        load_on_stage_start: best
