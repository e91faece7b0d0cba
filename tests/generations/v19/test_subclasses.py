"""The private hooks that real projects override."""

import pytest
import torch

import bridge
from bridge.compat.v19 import dl
from tests.parts import assert_same, plain_loop, training
from tests.projects import write_project

pytestmark = pytest.mark.usefixtures("folder")


def test_compute_loss_is_what_trains():
    class Halved(dl.CriterionCallback):
        def _compute_loss(self, state, criterion):
            return criterion(state.output["logits"], state.input["targets"]) / 2

    given = training()
    dl.SupervisedRunner().train(**given, callbacks=[Halved()])
    assert_same(given["model"], plain_loop(training(lr=0.1), 1)[0])


def test_run_batch_may_do_backward_and_step_itself():
    class Manual(dl.SupervisedRunner):
        def _run_batch(self, batch):
            state = self.state
            state.input = self._batch2device(batch, self.device)
            self._run_event("batch", moment="start")
            loss = criterion(self.forward(state.input)["logits"], state.input["targets"])
            state.metrics.add_batch_value("loss", loss)
            if state.need_backward:
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
            self._run_event("batch", moment="end")

    given = training()
    criterion, optimizer = given["criterion"], given["optimizer"]
    Manual().train(**given | {"criterion": None, "optimizer": None}, num_epochs=2)
    assert_same(given["model"], plain_loop(training(), 2)[-1])


def test_a_loss_written_to_the_state_is_what_trains():
    class Zero(dl.Callback):
        def on_batch_end(self, state):
            state.loss["loss"] = 0 * state.loss["loss"]

    given, before = training(), training()["model"].state_dict()
    dl.SupervisedRunner().train(**given, callbacks=[Zero(dl.CallbackOrder.Optimizer - 1)])
    assert_same(given["model"], before)


def test_a_users_class_wins_over_a_built_in_of_its_name():
    source = "@registry.Criterion\nclass DiceLoss(torch.nn.CrossEntropyLoss): ...\n"
    overlay = {"stages": {"criterion_params": {"criterion": "DiceLoss"}}}
    runner = bridge.fit(*write_project(source, overlay))
    del dl.registry.CRITERIONS["DiceLoss"]
    assert isinstance(runner.state.criterion, torch.nn.CrossEntropyLoss)
