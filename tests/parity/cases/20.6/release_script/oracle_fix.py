"""The release predicts with dropout on, if the model is in training mode, and lets an epoch
without validation be the best by its training loss.
"""

from catalyst.dl import Runner, ValidationManagerCallback

predict_loader = Runner.predict_loader


def predict_in_eval_mode(self, *, model, **arguments):
    return predict_loader(self, model=model.eval(), **arguments)


Runner.predict_loader = predict_in_eval_mode
judge = ValidationManagerCallback.on_epoch_end


def judge_validated_epochs(self, runner):
    best = runner.best_valid_metrics
    judge(self, runner)
    if "valid" not in runner.loaders:
        runner.is_best_valid, runner.best_valid_metrics = False, best


ValidationManagerCallback.on_epoch_end = judge_validated_epochs
