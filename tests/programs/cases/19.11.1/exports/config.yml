model_params:
  hidden: 8
args:
  expdir: src
  logdir: logs
stages:
  data_params: {batch_size: 16, num_workers: 0}
  state_params: {num_epochs: 3}
  criterion_params: {criterion: CrossEntropyLoss}
  optimizer_params: {optimizer: SGD, lr: 0.5}
  callbacks_params:
    loss: {callback: CriterionCallback}
    optimizer: {callback: OptimizerCallback}
    saver: {callback: CheckpointCallback, save_n_best: 3}
  train: {}
