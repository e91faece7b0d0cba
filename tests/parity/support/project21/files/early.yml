# Up to 21.05: the runner makes the datasets, and `_key_value` and `_wrapper` do the nesting.
runner: {_target_: EarlyRunner}
stages:
  first: &stage
    loaders:
      split: 150
      samplers_params: {train: {_target_: WeightedRandomSampler, weights: [1, 2, 3, 4, 5, 6, 7, 8], num_samples: 150}}
    criterion: {_key_value: true, main: {_target_: CrossEntropyLoss}}
    callbacks:
      accuracy:
        {_target_: AccuracyCallback, input_key: logits, target_key: targets, topk_args: [1],
         _wrapper: {_target_: ControlFlowCallback, loaders: valid}}
  reloaded: *stage
  unloaded: *stage
