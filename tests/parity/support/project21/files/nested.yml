# From 21.06: targets inside targets.
runner: {_target_: NestedRunner}
stages:
  first: &stage
    loaders:
      datasets:
        train: {_target_: Digits, start: 0, stop: 150}
        valid: {_target_: Digits, start: 150, stop: 220}
      samplers: {train: {_target_: WeightedRandomSampler, weights: [1, 2, 3, 4, 5, 6, 7, 8], num_samples: 150}}
    criterion: {main: {_target_: CrossEntropyLoss}}
    callbacks:
      accuracy:
        _target_: ControlFlowCallback
        loaders: valid
        base_callback: {_target_: AccuracyCallback, input_key: logits, target_key: targets, topk_args: [1]}
  reloaded: *stage
  unloaded: *stage
