"""Predicting, evaluating, tracing and exporting give what the model gives in plain PyTorch."""

from collections import namedtuple

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

from bridge.errors import BridgeError
from bridge.notices import BridgeWarning
from tests.each_generation import callback, dl_of, every_generation, module, train
from tests.parts import make_model, rows, training

pytestmark = pytest.mark.usefixtures("folder", "restore_release")
X, Y = rows(10).tensors
Row = namedtuple("Row", "name features targets")
LOADERS = {
    "bare tensors": lambda: DataLoader(X, 4),
    "one-tuples": lambda: DataLoader(TensorDataset(X), 4),
    "three members": lambda: DataLoader(TensorDataset(X, Y, torch.arange(10)), 4),
    "named tuples": lambda: DataLoader([Row("a", *pair) for pair in zip(X, Y, strict=True)], 4),
    "dicts with texts": lambda: DataLoader([{"name": "a", "features": x} for x in X], 4),
    "a batch sampler": lambda: DataLoader(X, batch_sampler=[range(3), range(3, 10)]),
    "no batch size": lambda: DataLoader(X.split(4), batch_size=None),
    "a generator": lambda: ((part,) for part in X.split(4)),
}


class TwoInputs(nn.Linear):
    def __init__(self):
        super().__init__(4, 3)

    def forward(self, a, b=0):
        return super().forward(a - 2 * b)


class Gives(nn.Linear):
    def __init__(self, make):
        super().__init__(4, 3)
        self.make = make

    def forward(self, x, scale=2.0):
        return self.make(super().forward(x) * scale)


def predicted(runner, loader):
    outputs = runner.predict_loader(model=runner.model, loader=loader)
    if isinstance(outputs, np.ndarray):
        return torch.from_numpy(outputs)
    return torch.cat([output["logits"] for output in outputs])


@pytest.mark.parametrize("is_trained", [False, True])
@pytest.mark.parametrize("release", ["19.11.1", "20.03.3", "20.12", "21.12", "22.04"])
def test_any_loader_is_predicted_on(release, is_trained):
    runner = dl_of(release).SupervisedRunner(model=make_model(dropout=0))
    if is_trained:
        train(int(release[:2]), training(model=runner.model), runner, logdir="logs")
    expected = runner.model(X)
    for name, loader in LOADERS.items():
        assert_close(predicted(runner, loader()), expected, msg=name)
        first = runner.predict_batch(next(iter(loader())))["logits"]
        assert_close(first, expected[: len(first)], msg=name)
        if release < "21":
            assert_close(runner.trace(loader=loader())(X), expected, msg=name)


def test_the_first_release_predicts_on_any_loader():
    runner = dl_of("19.06.3").SupervisedRunner(model=make_model(dropout=0))
    for name, loader in LOADERS.items():
        assert_close(runner.predict_loader(loader()), runner.model(X).detach().numpy(), msg=name)
    assert_close(runner.predict_batch([X, Y])["logits"], runner.model(X))


@every_generation
def test_several_inputs_come_in_the_order_of_their_keys(generation):
    runner = module(generation).SupervisedRunner(model=TwoInputs(), input_key=["b", "a"])
    for batch in [X, X * X], [X, X * X, Y], [(X, X * X), Y], [{"a": X * X, "b": X}, Y]:
        assert_close(predicted(runner, [batch]), runner.model(X * X, X))


@every_generation
def test_a_third_member_is_never_guessed_at(generation):
    runner = module(generation).SupervisedRunner(model=TwoInputs())
    with pytest.raises(BridgeError, match="a batch of 3 values does not fit"):
        runner.predict_batch([X, X, Y])
    loaders = dict.fromkeys(("train", "valid"), LOADERS["three members"]())
    with (
        pytest.warns(BridgeWarning, match="none is taken for `targets`"),
        pytest.raises(BridgeError, match="`targets`"),
    ):
        train(generation, training(loaders=loaders), logdir="logs")


@every_generation
def test_an_own_forward_still_gets_a_bare_tensor(generation):
    class Own(module(generation).SupervisedRunner):
        def forward(self, batch):
            return {"logits": self.model(batch + 1)}

    runner = Own(model=make_model(dropout=0))
    assert_close(predicted(runner, DataLoader(X, 4)), runner.model(X + 1))


@pytest.mark.parametrize("generation", [21, 22])
def test_bare_tensors_are_weighed_by_their_rows(generation):
    dl, model = module(generation), nn.Linear(4, 4)
    error = dl.FunctionalMetricCallback("logits", "features", nn.functional.mse_loss, "error")
    metrics = dl.SupervisedRunner().evaluate_loader(DataLoader(X, 4), [error], model)
    assert metrics["error"] == pytest.approx(nn.functional.mse_loss(model(X), X).item())


@pytest.mark.parametrize("release", ["19.06.3", "19.11.1", "20.03.3", "20.06", "20.12"])
def test_callbacks_find_a_bare_tensor_under_the_input_key(release):
    dl, model, errors = dl_of(release), nn.Linear(4, 4), []

    def error(outputs, inputs):
        errors.append(nn.functional.mse_loss(outputs, inputs))
        return errors[-1]

    scoring = dl.MetricCallback(prefix="error", metric_fn=error, input_key="features")
    dl.SupervisedRunner().infer(
        model=model, loaders={"infer": DataLoader(X, 4)}, callbacks=[scoring]
    )
    assert_close(errors, [nn.functional.mse_loss(model(part), part) for part in X.split(4)])


@pytest.mark.parametrize("generation", [19, 20])
def test_callbacks_still_get_the_bare_tensor_of_an_own_forward(generation):
    class Own(module(generation).SupervisedRunner):
        def forward(self, batch):
            return {"logits": self.model(batch)}

    seen = []
    noting = callback(generation, on_batch_end=lambda state: seen.append(state.input))
    Own().infer(model=nn.Linear(4, 4), loaders={"infer": [X]}, callbacks=[noting])
    assert_close(seen, [X])


@pytest.mark.parametrize("release", ["19.11.1", "20.03.3"])
def test_a_loader_without_batches_gives_arrays_without_rows(release):
    dl, model, loader = dl_of(release), nn.Linear(4, 4), DataLoader(X, 20, drop_last=True)
    assert dl.SupervisedRunner().predict_loader(model, loader).shape == (0,)
    several = dl.SupervisedRunner(output_key=["a", "b"]).predict_loader(model, loader)
    assert {key: len(rows) for key, rows in several.items()} == {"a": 0, "b": 0}


def test_a_fresh_runner_of_22_predicts_without_an_engine():
    runner = module(22).SupervisedRunner(model=nn.Linear(4, 3))
    assert_close(runner.predict_batch([X, Y])["logits"], runner.model(X))
    assert runner.engine is None  # as in Catalyst 22.04


def test_a_fresh_runner_has_the_device_of_its_model():
    assert module(21).SupervisedRunner(model=nn.Linear(4, 3, device="meta")).device.type == "meta"


def test_the_self_supervised_runner_embeds_samples_without_views():
    runner = module(21).SelfSupervisedRunner(model=Gives(lambda out: (out, -out)))
    for batch in X, [X], [X, Y], {"features": X}:
        outputs = runner.predict_batch(batch)
        assert_close((outputs["embedding_origin"], outputs["projection_origin"]), runner.model(X))


def test_collected_outputs_keep_their_structure():
    def collected(make):
        torch.manual_seed(0)
        return module(19).SupervisedRunner().predict_loader(Gives(make), DataLoader(X, 4))

    torch.manual_seed(0)
    plain = Gives(torch.detach)(X)
    nested = collected(lambda out: (out, {"half": out.bfloat16(), "rows": torch.tensor(len(out))}))
    parts = {"half": plain.bfloat16().float().numpy(), "rows": np.array([4, 4, 2])}
    assert_close(nested, (plain.numpy(), parts))
    with pytest.raises(BridgeError, match="`output_key` is a list"):
        collected(list)


@pytest.mark.parametrize("generation", [19, 20])
def test_a_runner_traces_a_dict_of_outputs_but_not_of_models(generation):
    model, runner = Gives(lambda out: {"a": out}), module(generation).SupervisedRunner()
    assert_close(runner.trace(model, X)(X), model(X))
    with pytest.raises(BridgeError, match="a dict of models cannot be traced"):
        runner.trace({"a": model}, X)


def test_the_tracing_callback_finds_the_input():
    given = training(model=Gives(torch.tanh))
    train(20, given, logdir="logs", callbacks=[module(20).TracingCallback(mode="last")])
    assert_close(torch.jit.load("logs/trace/traced-last-forward.pth")(X), given["model"](X))


@pytest.mark.parametrize("generation", [21, 22])
def test_the_export_helpers_take_any_inputs_and_outputs(generation):
    class Both(TwoInputs):
        def forward(self, a, b):
            return {"out": super().forward(a, b).unflatten(1, (3, 1))}

    utils, model = module(generation, "utils"), Both()
    expected = model(X, -X)
    assert_close(utils.trace_model(model, {"b": -X, "a": X})(X, -X), expected)
    with pytest.warns(BridgeWarning, match="opset 9 lacks an operator"):
        utils.onnx_export(model, [X, -X], "model.onnx", input_names=["a", "b"])
    session = onnxruntime.InferenceSession("model.onnx")
    (output,) = session.run(None, {"a": X.numpy(), "b": -X.numpy()})
    assert_close(torch.from_numpy(output), expected["out"])
    plain = torch.ao.quantization.quantize_dynamic(make_model(dropout=0))
    assert_close(utils.quantize_model({"a": make_model(dropout=0)})["a"](X), plain(X))
