"""The release predicts with dropout on, if the model is in training mode."""

from catalyst.dl import Runner

predict_loader = Runner.predict_loader


def predict_in_eval_mode(self, *, model, **arguments):
    return predict_loader(self, model=model.eval(), **arguments)


Runner.predict_loader = predict_in_eval_mode
