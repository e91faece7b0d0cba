"""What the exporting callbacks write, held against the model itself."""

import onnxruntime
import pytest
import torch
from torch import nn

from bridge import releases
from bridge.compat import v20, v21
from bridge.notices import BridgeWarning
from tests.parts import make_model, rows, training, worsening_loaders

FEATURES = rows(5, seed=3).tensors[0]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = make_model()

    def forward(self, features):
        return self.layers(features)


def train(compat, callback):
    arguments = training(model=Net(), loaders=worsening_loaders())
    runner = compat.dl.SupervisedRunner()
    runner.train(**arguments, callbacks=[callback], num_epochs=3, logdir="logs")
    return arguments["model"].eval()


def test_onnx_file_computes_what_the_model_does_for_any_batch_size():
    names = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    model = train(v21, v21.dl.OnnxCallback("features", "new/folder", "net.onnx", **names))
    (logits,) = onnxruntime.InferenceSession("new/folder/net.onnx").run(
        None, {"x": FEATURES.numpy()}
    )
    torch.testing.assert_close(torch.from_numpy(logits), model(FEATURES))


def test_21_traces_into_a_folder_that_is_not_there_yet():
    model = train(v21, v21.dl.TracingCallback("features", logdir="new/folder"))
    traced = torch.jit.load("new/folder/traced_model.pth")
    torch.testing.assert_close(traced(FEATURES), model(FEATURES))


@pytest.mark.parametrize("release", ["20.05.1", "20.12"])
def test_20_traces_the_first_epoch_when_it_stays_the_best(release):
    from bridge.compat.v20.contrib.dl.callbacks.tracer_callback import TracerCallback

    releases.select(releases.find(release))
    last = train(v20, TracerCallback(do_once=False))
    best = Net().eval()
    best.load_state_dict(torch.load("logs/checkpoints/train.1.pth")["model_state_dict"])
    traced = torch.jit.load("logs/trace/traced-best-forward.pth")
    torch.testing.assert_close(traced(FEATURES), best(FEATURES))
    assert not torch.allclose(traced(FEATURES), last(FEATURES))


def test_20_says_that_tracing_the_best_epoch_changes_the_model():
    with pytest.warns(BridgeWarning, match="leaves the best epoch's weights"):
        train(v20, v20.dl.TracingCallback())


def test_20_quantizes_the_best_epoch_as_best():
    last = train(v20, v20.dl.DynamicQuantizationCallback())
    best = torch.load("logs/checkpoints/train.1.pth")["model_state_dict"]["layers.0.bias"]
    quantized = torch.load("logs/quantized/best_quantized.pth")
    _, bias = quantized["layers.0._packed_params._packed_params"]
    assert torch.equal(bias, best)
    assert not torch.equal(bias, last.layers[0].bias)
