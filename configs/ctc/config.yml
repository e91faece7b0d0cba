# A Catalyst 22.04 project: python -m bridge fit configs/ctc/config.yml
seed:
  _target_: catalyst.utils.set_global_seed
  _mode_: call
  seed: 3

runner:
  _target_: configs.ctc.reader.ReaderRunner
  model: {_var_: model, _target_: configs.ctc.reader.Reader, width: 48}
  input_key: strip
  output_key: frames

run:
  - _call_: train
    criterion: {_target_: torch.nn.CTCLoss, blank: 10}
    optimizer:
      _target_: torch.optim.Adam
      params: {_var_: model.parameters}
      lr: 1e-2
    loaders:
      train:
        _target_: torch.utils.data.DataLoader
        dataset: {_target_: configs.ctc.reader.Strips, start: 360, stop: 1797}
        batch_size: 32
        shuffle: true
      valid:
        _target_: torch.utils.data.DataLoader
        dataset: {_target_: configs.ctc.reader.Strips, start: 0, stop: 360}
        batch_size: 64
    callbacks:
      - _target_: catalyst.callbacks.CriterionCallback
        input_key: {frames: log_probs, frame_count: input_lengths}
        target_key: {digits: targets, length: target_lengths}
        metric_key: loss
      # Catalyst itself crashes on this clip, with "no attribute 'model'".
      - _target_: catalyst.callbacks.BackwardCallback
        metric_key: loss
        grad_clip_fn: torch.nn.utils.clip_grad_norm_
        grad_clip_params: {max_norm: 0.5}
        log_gradient: true
    num_epochs: 5
    logdir: logs/ctc
    valid_loader: valid
    valid_metric: loss
    minimize_valid_metric: true
    verbose: true
