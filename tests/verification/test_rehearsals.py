"""What acts late in a run, in ports that were written by hand."""

from pathlib import Path

import pytest

from tests.verification.migrations import (
    MAIN,
    assert_same,
    first_difference,
    stage_config,
    write_legacy,
    write_migrated,
)

OPTIMIZERS = "    def configure_optimizers(self):\n"


def port(*, methods="", optimizers=None, main=MAIN, **trainer):
    body = f"        optimizer = torch.optim.SGD(self.parameters(), lr=self.lr)\n{optimizers}\n"
    main = main.replace(OPTIMIZERS, methods + OPTIMIZERS + body * bool(optimizers))
    return write_migrated({"config.yaml": stage_config(trainer=trainer)}, main)


def legacy(epochs, **sections):
    return write_legacy(overlay={"stages": {"state_params": {"num_epochs": epochs}, **sections}})


OWN_STOP = """
    best, waited = float("inf"), 0

    def on_train_epoch_end(self):
        score = self.trainer.callback_metrics["valid/loss"]
        is_progress = score < self.best - 1e-6 and self.current_epoch > 0  # as in Catalyst 19
        self.waited = 0 if is_progress else self.waited + 1
        self.best = min(self.best, score)
        self.trainer.should_stop = self.waited >= {}
"""


@pytest.mark.parametrize("patience", [6, 7])
def test_a_stop_in_the_ports_own_code_is_judged_by_what_it_does(verify, patience):
    stop = {"stop": {"callback": "EarlyStoppingCallback", "patience": 6}}
    projects = (
        legacy(9, callbacks_params=stop),
        port(methods=OWN_STOP.format(patience), max_epochs=9),
    )

    done = verify(*projects)

    if patience == 6:
        assert_same(done)
    else:
        where, *values = first_difference(done)
        assert "`valid/loss` stalls" in where and where.endswith("the last epoch")
        assert values == ["6", "7"]


def test_a_stop_that_only_the_port_has_is_caught(verify):
    done = verify(legacy(9), port(methods=OWN_STOP.format(5), max_epochs=9))

    assert first_difference(done)[1:] == ("9", "7")


def test_a_milestone_beyond_the_rehearsed_epochs_is_caught(verify):
    steps = {"scheduler": "MultiStepLR", "milestones": [4000]}
    sections = {
        "scheduler_params": steps,
        "callbacks_params": {"s": {"callback": "SchedulerCallback"}},
    }
    late = "        return [optimizer], [torch.optim.lr_scheduler.MultiStepLR(optimizer, [4001])]"

    done = verify(legacy(5000, **sections), port(optimizers=late, max_epochs=5000))

    where, *values = first_difference(done)
    assert where.endswith("epoch 4001, batch 1: learning rate") and values == ["0.05", "0.5"]


@pytest.mark.parametrize("flags", [[], ["--full"]], ids=str)
def test_a_port_that_keeps_only_the_last_epoch_is_caught(verify, flags):
    done = verify(legacy(5), port(callbacks=[]), *flags)

    where, kept, kept_there = first_difference(done)
    assert where.endswith("end of epoch 3: the kept checkpoints")
    assert "best.pth (epoch 2)" in kept and kept_there.endswith(".ckpt (epoch 3)")


def test_the_port_may_decide_by_a_second_name_of_the_metric(verify):
    logging = """        if name == "valid":
            self.log("val_loss", self.training_step(batch, index), add_dataloader_idx=False)
"""
    saving = {"class_path": "ModelCheckpoint", "init_args": {"monitor": "val_loss"}}
    main = MAIN.replace("\n\n" + OPTIMIZERS, "\n" + logging + OPTIMIZERS)

    assert_same(verify(legacy(5), port(main=main, callbacks=[saving])))


@pytest.mark.parametrize(
    ("trainer", "what"),
    [
        ({"max_time": "00:01:00:00"}, "max_time"),
        ({"val_check_interval": 5}, "val_check_interval"),
        ({"limit_val_batches": 5}, "limit_val_batches"),
    ],
    ids=str,
)
def test_a_limit_that_a_short_run_does_not_reach_is_caught(verify, trainer, what):
    assert first_difference(verify(legacy(5), port(**trainer)))[0].endswith(f"as planned: {what}")


def test_an_update_from_an_epochs_remainder_is_caught(verify):
    """Of 22 batches in fours, Catalyst carries two into the next epoch."""
    summing = {"optimizer": {"accumulation_steps": 5}}
    backward = "    def backward(self, loss):\n        (loss * 4).backward()\n"

    configs = legacy(5, callbacks_params=summing)
    Path("../data/rows.txt").write_text(str(22 * 8))

    done = verify(configs, port(methods=backward, accumulate_grad_batches=4))

    assert first_difference(done)[0].endswith("step 22 (epoch 1, batch 22): learning rate")
