import collections
import pickle
import sys
import types

import numpy as np
import pytest
import torch
from torch import nn

from bridge.errors import BridgeError
from bridge.model_utils import (
    convert_sync_batchnorm,
    detect_anomalous_params,
    merge_dict,
    pad_collate,
    revert_sync_batchnorm,
    stack_batch,
)

ONE = torch.ones(1, 2)


def test_stack_batch_pads_at_the_end_and_passes_gradients():
    short = torch.tensor([[1.0]], requires_grad=True)
    batch = stack_batch([short, torch.tensor([[2.0, 3, 4]])], 2, -1)
    assert batch.tolist() == [[[1, -1, -1, -1]], [[2, 3, 4, -1]]]
    (3 * batch).sum().backward()
    assert short.grad.item() == 3


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: stack_batch([]), "empty"),
        (lambda: stack_batch(ONE), "list of tensors"),
        (lambda: stack_batch([ONE, 1]), "item 1"),
        (lambda: stack_batch([ONE, ONE[0]]), r"ranks \[1, 2\]"),
        (lambda: stack_batch([ONE, ONE.T]), "first dimension"),
        (lambda: stack_batch([ONE], 0), "positive"),
        (lambda: pad_collate([]), "empty"),
        (lambda: pad_collate([ONE, ONE[0]]), "ranks"),
        (lambda: pad_collate([{"a": 1}, {"b": 1}]), "different fields"),
        (lambda: pad_collate([{"mask": ONE}], pad_value={"masks": 1}), "did you mean `mask`"),
        (lambda: pad_collate([ONE], pad_value={"mask": 1}), "no fields"),
        (lambda: merge_dict({}, [("a", 1)]), "argument 2 must be a dict"),
        (lambda: convert_sync_batchnorm(nn.ReLU(), "apex"), "'apex'"),
        (lambda: revert_sync_batchnorm({}), "Module"),
        (lambda: detect_anomalous_params(0.5, nn.ReLU()), "tensor"),
        (lambda: detect_anomalous_params(ONE, {}), "Module"),
    ],
)
def test_bad_input_is_explained(call, words):
    with pytest.raises(BridgeError, match=words):
        call()


def test_a_mask_is_padded_like_its_image():
    samples = [
        {"image": torch.ones(3, *size), "mask": np.ones(size, "int64")[::-1], "id": "a", "y": 1}
        for size in ((2, 5), (3, 1))
    ]
    batch = pad_collate(samples, 4, {"mask": 255})
    assert batch["image"].shape == (2, 3, 4, 8)
    assert torch.equal(batch["mask"], torch.where(batch["image"][:, 0] == 1, 1, 255))
    assert (batch["id"], batch["y"].tolist()) == (["a", "a"], [1, 1])


def test_sequences_are_padded_along_their_length():
    Sample = collections.namedtuple("Sample", "tokens frames label")
    samples = [Sample([7] * n, torch.ones(n, 2), torch.tensor(n)) for n in (0, 3)]
    batch = pad_collate(samples, {0: 2})
    torch.testing.assert_close(batch.tokens, torch.tensor([[0, 0, 0, 0], [7, 7, 7, 0]]))
    assert batch.frames.tolist() == [[[0, 0]] * 3, [[1, 1]] * 3]
    assert batch.label.tolist() == [0, 3]


def test_merge_dict_is_shallow_and_leaves_its_arguments():
    first = {"a": {"x": 1}, "b": 2}
    assert merge_dict(first, {"a": {"y": 2}}) == {"a": {"y": 2}, "b": 2}
    assert (first, merge_dict()) == ({"a": {"x": 1}, "b": 2}, {})


def test_merge_dict_is_traced_through():
    def forward(given, x):
        known = merge_dict({"a": x}, {"b": x + 1})
        return merge_dict(given, {key: 2 * it for key, it in known.items()})

    traced = torch.fx.symbolic_trace(forward)
    assert traced({"a": 0, "c": 5}, 1) == {"a": 2, "b": 4, "c": 5}


def test_unreached_parameters_are_found_in_a_deep_graph(caplog):
    model = nn.ModuleDict({name: nn.Linear(2, 1) for name in ("used", "idle", "frozen")})
    model["frozen"].requires_grad_(False)
    loss = model["used"](ONE)
    for _ in range(3 * sys.getrecursionlimit()):
        loss = (loss + loss) / 2
    assert detect_anomalous_params(loss, model) == {"idle.weight": (1, 2), "idle.bias": (1,)}
    assert "idle.weight of shape [1, 2]" in caplog.text
    assert len(detect_anomalous_params(loss.detach(), model)) == 4
    assert "idle.bias" not in detect_anomalous_params(model["idle"].bias, model)


def test_a_layer_keeps_all_that_it_holds_there_and_back():
    layer = nn.BatchNorm2d(3, eps=0.1, momentum=None).double()
    layer(torch.randn(4, 3, 2, 2).double())
    layer.eval().qconfig = "qconfig"
    held = layer.state_dict(keep_vars=True)
    synced = convert_sync_batchnorm(layer)
    plain = revert_sync_batchnorm(synced)
    assert isinstance(synced, nn.SyncBatchNorm) and not isinstance(plain, nn.SyncBatchNorm)
    for new in (synced, plain):
        assert all(getattr(new, name) is it for name, it in held.items())
        assert (new.training, new.qconfig, new.eps, new.momentum) == (False, "qconfig", 0.1, None)
    for rank in range(2, 7):
        x = torch.randn(4, 3, *[2] * (rank - 2)).double()
        expected = nn.functional.batch_norm(x, layer.running_mean, layer.running_var, eps=0.1)
        torch.testing.assert_close(pickle.loads(pickle.dumps(plain))(x), expected)


def test_a_shared_layer_stays_shared_and_keeps_its_hooks():
    layer = nn.BatchNorm1d(2)
    layer.register_forward_hook(lambda *_: torch.full((2, 2), 7.0))
    model = nn.Sequential(layer, layer, nn.Sequential(layer))
    assert convert_sync_batchnorm(model) is model
    assert model[0] is model[1] is model[2][0] and type(model[0]) is nn.SyncBatchNorm
    assert model(torch.randn(2, 2)).sum() == 28


def test_a_layer_that_does_more_than_normalise_is_left_with_a_notice():
    class Activated(nn.BatchNorm1d):
        def forward(self, x):
            return super().forward(x).relu()

    with pytest.warns(UserWarning, match="Activated has a `forward` of its own"):
        assert type(convert_sync_batchnorm(nn.Sequential(Activated(2)))[0]) is Activated


def test_mmcvs_layer_is_used_where_it_is_installed(monkeypatch):
    class StandIn(nn.Module):
        def __init__(self, num_features, eps, momentum, affine, track_running_stats):
            super().__init__()
            self.group = "world"

    monkeypatch.setitem(sys.modules, "mmcv.ops", None)
    layer = nn.BatchNorm1d(2)
    with pytest.raises(ImportError, match="install mmcv"):
        convert_sync_batchnorm(layer, "mmcv")
    monkeypatch.setitem(sys.modules, "mmcv.ops", types.SimpleNamespace(SyncBatchNorm=StandIn))
    synced = convert_sync_batchnorm(layer, "mmcv")
    assert (type(synced), synced.group) == (StandIn, "world") and synced.weight is layer.weight
    x = torch.randn(4, 2)
    torch.testing.assert_close(revert_sync_batchnorm(synced)(x), nn.BatchNorm1d(2)(x))
