args: {expdir: src, logdir: logs}
engine: {_target_: DeviceEngine}
model:
  _key_value: true
  body: {_target_: Net, sizes: [64, 16], note: {_target_: ReLU}}
  head: {_target_: Net, sizes: [16, 10]}
stages:
  first:
    num_epochs: 3
    loaders: &loaders
      batch_size: 32
      drop_last: true
      loaders_params: {train: {batch_size: 24}}
    optimizer:
      _target_: SGD
      _model: [body, head]
      lr_linear_scaling: {lr: 0.4, base_batch_size: 64}
      momentum: 0.8
      weight_decay: 0.01
    scheduler: {_target_: StepLR, step_size: 1, gamma: 0.5}
    callbacks: &callbacks
      loss: &loss
        {_target_: CriterionCallback, input_key: logits, target_key: targets, metric_key: loss,
         criterion_key: main}
      optimizer:
        _target_: OptimizerCallback
        metric_key: loss
        accumulation_steps: 4
        grad_clip_fn: clip_grad_norm_
        grad_clip_params: {max_norm: 1.5}
      scheduler: {_target_: SchedulerCallback}
      saver: &saver
        {_target_: CheckpointCallback, logdir: logs/checkpoints, loader_key: valid,
         metric_key: loss, minimize: false, save_n_best: 2}
  reloaded:
    num_epochs: 2
    loaders: *loaders
    optimizer: {_target_: Adam, lr: 0.01, layerwise_params: {head.*: {lr: 0.03}}}
    scheduler: {_target_: OneCycleLRWithWarmup, num_steps: 4, lr_range: [0.02, 0.001], warmup_steps: 1}
    callbacks:
      <<: *callbacks
      saver: {<<: *saver, load_on_stage_start: best}
  unloaded:
    loaders: *loaders
    optimizer: {_target_: SGD, lr: 0.1, _model: head}
    callbacks:
      loss: *loss
      optimizer: {_target_: OptimizerCallback, metric_key: loss}
      saver: {<<: *saver, logdir: logs/unloaded, mode: model}
