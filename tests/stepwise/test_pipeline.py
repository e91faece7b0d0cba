import pytest
import torch
from torch import nn

from bridge.errors import UsageError
from bridge.notices import BridgeWarning
from bridge.stepwise import BasicPipeline, basic_validate, compute_loss, get_basic_grad_fn, val_step
from tests.stepwise.parts import make_pipeline


def test_a_tuple_output_is_spread_before_the_loss_arguments():
    pipeline = make_pipeline()
    assert pipeline.get_loss_args((1, 2), (3,)) == (1, 2, 3)
    assert pipeline.get_loss_args([1, 2], (3,)) == ([1, 2], 3)


def test_checkpoints_are_named_by_metric_and_step(tmp_path):
    pipeline = make_pipeline()
    pipeline.checkpoint(tmp_path, 3)
    pipeline.checkpoint(tmp_path, 4, 0.0)
    assert set(torch.load(tmp_path / "ckpt-3")) == {"state_dict", "optimizer"}
    assert torch.load(tmp_path / "ckpt-0.000000-4")["val_metric"] == 0


def test_a_subclass_without_the_constructor_may_keep_the_default_step():
    class Bare(BasicPipeline):
        def __init__(self):
            self._net, self._criterion = nn.Linear(1, 1, bias=False), torch.sub
            self._opt = torch.optim.SGD(self._net.parameters(), lr=0.5)
            nn.init.ones_(self._net.weight)

        def batches(self):
            yield from (((torch.tensor([it]),), (0,)) for it in (1.0, 4.0))

    pipeline = Bare()
    assert [pipeline.train_step(), pipeline.train_step()] == [{"loss": 1}, {"loss": 2}]


def test_empty_batchers_are_errors():
    pipeline = make_pipeline()
    pipeline._train_batcher = pipeline._val_batcher = lambda size: []
    with pytest.raises(UsageError, match="no batch"):
        pipeline.train_step()
    with pytest.raises(UsageError, match="no loss"):
        pipeline.validate()


def test_gradients_are_clipped_and_their_reported_norm_is_capped():
    net = nn.Linear(2, 1, bias=False)
    net.weight.grad = torch.tensor([[3.0, 4.0]])
    with pytest.warns(BridgeWarning, match="exploding gradients"):
        assert get_basic_grad_fn(net, 1, max_grad=2)() == {"grad_norm": 2}
    torch.testing.assert_close(net.weight.grad, torch.tensor([[0.6, 0.8]]))
    assert get_basic_grad_fn(net, 9)() == {"grad_norm": pytest.approx(1)}


def test_validation_averages_elements_in_eval_mode_however_it_is_called():
    net = nn.Dropout(0.9)
    batches = [((torch.ones(2, 2),), (0,)), ((torch.tensor([7.0]),), (1,))]
    assert basic_validate(net, torch.sub, batches) == {"loss": 2}
    assert basic_validate(net)(criterion=torch.sub)(val_batches=batches) == {"loss": 2}
    assert val_step(compute_loss(net, torch.sub))(*batches[0]) == (4, 4)
    assert compute_loss(net, torch.sub, *batches[1]) == 6
