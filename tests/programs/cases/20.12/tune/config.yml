model_params:
  hidden: "int(trial.suggest_float('hidden', 4, 16))"
args:
  expdir: src
  baselogdir: logs
study_params:
  sampler_params: {sampler: RandomSampler, seed: 1}
  pruner_params: {pruner: MedianPruner, n_startup_trials: 1}
stages:
  data_params:
    batch_size: "trial.suggest_int('batch_size', 4, 8)"
    num_workers: 0
  stage_params: {num_epochs: 2, main_metric: accuracy01, minimize_metric: false}
  criterion_params: {criterion: CrossEntropyLoss}
  optimizer_params:
    optimizer: SGD
    lr: "trial.suggest_float('lr', 0.05, 2, log=True)"
  callbacks_params:
    accuracy: {callback: AccuracyCallback}
    pruning: {callback: OptunaPruningCallback}
  train: {}
