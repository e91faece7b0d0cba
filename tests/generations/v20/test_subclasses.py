"""Users' runners, under bridge's Trainer and their own. 20.x seeds epoch n with 43 + n."""

import lightning
import pytest
import torch

import bridge
from bridge.compat.v20 import dl
from bridge.errors import UnsupportedError
from bridge.notices import BridgeWarning
from tests.parts import assert_same, make_model, plain_loop, training


@pytest.mark.parametrize("name", ["20.03.3", "20.06", "20.12"])
def test_a_wrapped_runner_trains_like_a_plain_loop(release, name):
    release(name)
    arguments = training()
    trainer = lightning.Trainer(max_epochs=2, logger=False, enable_checkpointing=False)

    trainer.fit(bridge.wrap(dl.SupervisedRunner(), **arguments))

    assert_same(arguments["model"], plain_loop(training(), 2, first_epoch=2)[-1])
    assert "valid/loss" in trainer.callback_metrics


def test_an_override_of_the_loop_is_refused():
    class Looping(dl.SupervisedRunner):
        def _run_loader(self): ...

    with pytest.raises(UnsupportedError, match="_run_loader"):
        Looping().train(**training())


def test_a_hook_of_another_release_is_reported():
    class Stale(dl.SupervisedRunner):
        def _batch2device(self, batch, device): ...

    with pytest.warns(BridgeWarning, match="never calls `_batch2device`"):
        Stale().train(**training())


def test_a_traced_model_predicts_like_the_model():
    model, features = make_model(), torch.randn(3, 4)

    traced = dl.SupervisedRunner().trace(model=model, batch={"features": features})

    assert model.training
    torch.testing.assert_close(traced(features), model.eval()(features))


def test_a_gan_takes_turns(release):
    release("20.04.1")
    from bridge.compat.v20.dl.runner.gan import GanRunner

    class Watch(dl.Callback):
        def on_batch_end(self, state):
            seen.append("real_logits" in state.batch_out)
            state.batch_metrics["loss"] = 0.0

    seen, batch = [], {"data": torch.ones(2, 3), "noise": torch.ones(2, 1)}
    turns = {"generator_train_num": 1, "discriminator_train_num": 2}
    names = {f"{net}_train_phase": f"{net}_train" for net in ("generator", "discriminator")}
    model = {"generator": torch.nn.Linear(1, 3), "discriminator": torch.nn.Linear(3, 1)}

    GanRunner().train(model, {"train": [batch] * 4}, [Watch(1)], state_kwargs=turns | names)

    assert seen == [True, True, False, True]


def test_a_subclass_passes_the_state_on_by_keyword(release):
    release("20.04.2")

    class Stepping(dl.OptimizerCallback):
        def on_batch_end(self, state):
            super().on_batch_end(state=state)

    arguments = training()
    dl.SupervisedRunner().train(**arguments, callbacks=[Stepping()])

    assert_same(arguments["model"], plain_loop(training(), 1, first_epoch=2)[-1])
