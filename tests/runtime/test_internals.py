"""Fails when Lightning moves what `bridge.runtime.internals` reaches for."""

import copy

import lightning
import pytest
import torch
from lightning.pytorch.demos import BoringModel
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from bridge.runtime import internals


class Counting(BoringModel):
    def __init__(self):
        super().__init__()
        self.events = []

    def on_train_batch_end(self, outputs, batch, batch_idx):
        self.events.append("train")
        if batch_idx == 1:
            internals.end_training_batches(self.trainer)

    def on_validation_start(self):
        self.events.append("validate")

    def on_fit_start(self):
        internals.set_max_epochs(self.trainer, 2)


@pytest.mark.usefixtures("folder")
def test_an_epoch_can_be_ended_early_and_the_epochs_set_late():
    module = Counting()
    lightning.Trainer(max_epochs=5, num_sanity_val_steps=0, barebones=True).fit(module)
    assert module.events == ["train", "train", "validate"] * 2


def test_a_hook_can_act_when_the_backward_pass_has_ended():
    first, second = torch.ones(1, requires_grad=True), torch.ones(1, requires_grad=True)
    seen = []
    for leaf in (first, second):
        note = lambda: seen.append((first.grad.item(), second.grad.item()))  # noqa: E731
        leaf.register_post_accumulate_grad_hook(lambda _, note=note: internals.after_backward(note))
    (2 * first + 3 * second).sum().backward()
    assert seen == [(2, 3), (2, 3)]


@pytest.fixture
def one_rank():
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


@pytest.mark.usefixtures("one_rank")
def test_collective_calls_are_counted():
    before = internals.count_collectives()
    torch.distributed.all_reduce(torch.ones(1))
    assert internals.count_collectives() == before + 1


def test_views_and_gradient_hooks_are_seen():
    leaf = torch.ones(2, requires_grad=True)
    assert internals.is_view(leaf[:1]) and not internals.is_view(leaf * 2)
    assert internals.count_gradient_hooks(leaf) == 0
    leaf.register_hook(torch.sign)
    leaf.register_post_accumulate_grad_hook(print)
    assert internals.count_gradient_hooks(leaf) == 2


@pytest.mark.usefixtures("one_rank")
def test_fully_shard_comes_off_without_a_trace_and_goes_on_again():
    model = torch.nn.Linear(2, 2)
    model.register_forward_hook(lambda *_: None)
    before = {name: copy.copy(it) for name, it in vars(model).items() if name != "_parameters"}
    parameters = dict(model.named_parameters())
    for _ in range(2):
        undo = internals.undoing_fully_shard(model)
        fully_shard(model, mesh=init_device_mesh("cpu", (1,)))
        model(torch.ones(2)).sum().backward()
        undo()
        assert type(model) is torch.nn.Linear
        assert {name: it for name, it in vars(model).items() if name != "_parameters"} == before
        for name, parameter in parameters.items():
            setattr(model, name, parameter)
