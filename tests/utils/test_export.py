"""Tracing, pruning, quantization and ONNX, against the plain model's outputs."""

import onnxruntime
import pytest
import torch
from torch import nn

from bridge.compat.v19 import dl as dl19
from bridge.compat.v22 import utils
from bridge.notices import BridgeWarning


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first = nn.Linear(8, 4, bias=False)
        self.last = nn.Linear(4, 2)

    def embed(self, x):
        return self.first(x)

    def forward(self, x, shift=0):
        return self.last(self.embed(x)) + shift


ROWS = torch.linspace(-1, 1, 24).view(3, 8)


@pytest.mark.parametrize("dtype", ["qint8", torch.qint8])
def test_a_quantized_model_is_close(dtype):
    quantized = utils.quantize_model(nn.DataParallel(Model()), dtype=dtype)

    assert quantized.last.weight().dtype == torch.qint8
    torch.testing.assert_close(quantized(ROWS), Model()(ROWS), atol=0.02, rtol=0)


def test_onnx_runs_the_chosen_method(tmp_path):
    full, small = tmp_path / "full.onnx", tmp_path / "small.onnx"
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "rows"}}, "return_model": True}

    exported = utils.onnx_export(Model(), ROWS[:1], str(full), "embed", **options)
    utils.quantize_onnx_model(full, small)

    assert exported.opset_import[0].version == 9
    for path, tolerance in ((full, 1e-6), (small, 0.02)):
        (output,) = onnxruntime.InferenceSession(path).run(None, {"x": ROWS.numpy()})
        torch.testing.assert_close(
            torch.tensor(output), Model().embed(ROWS), atol=tolerance, rtol=0
        )


def test_pruning_passes_over_a_missing_bias():
    model = Model()

    utils.prune_model(model, "l1_unstructured", 0.5, ["bias", "weight"])
    utils.remove_reparametrization(model, ["bias", "weight"])

    zeros = {name: int((value == 0).sum()) for name, value in model.state_dict().items()}
    assert zeros == {"first.weight": 16, "last.weight": 4, "last.bias": 1}


def test_a_misspelt_layer_is_reported():
    with pytest.warns(BridgeWarning, match="lacks: lsat"):
        utils.prune_model(Model(), "l1_unstructured", 0.5, layers_to_prune=["first", "lsat"])


@pytest.mark.parametrize("keywords", [[], ["shift"]])
def test_19_traces_with_the_runners_inputs(keywords):
    class Experiment:
        stages = ("train",)

        def get_loaders(self, stage):
            return {stage: torch.utils.data.DataLoader([{"x": ROWS[0], "shift": torch.ones(2)}])}

    class Runner:
        _batch2device = staticmethod(lambda batch, device: dl19.utils.any2device(batch, device))

        def __init__(self, model, device):
            self.model, self.device = model, device

        def predict_batch(self, batch):
            return self.model(batch["x"], **{key: batch[key] for key in keywords})

    traced = dl19.utils.trace.trace_model(Model(), Experiment(), Runner)

    inputs = [ROWS, *(torch.full((3, 2), 5.0) for _ in keywords)]
    torch.testing.assert_close(traced(*inputs), Model()(*inputs))
    assert not traced(*inputs).requires_grad
