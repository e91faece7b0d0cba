"""Fails when Lightning moves what `bridge.runtime.internals` reaches for."""

import lightning
import pytest
import torch
from lightning.pytorch.demos import BoringModel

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


def test_collective_calls_are_counted():
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        before = internals.count_collectives()
        torch.distributed.all_reduce(torch.ones(1))
        assert internals.count_collectives() == before + 1
    finally:
        torch.distributed.destroy_process_group()
