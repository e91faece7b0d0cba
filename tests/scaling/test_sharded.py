"""`--trainer.strategy fsdp` on two real CPU processes. The scenarios are in `sharded.py`."""

from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.strategies import FSDPStrategy, ModelParallelStrategy

from bridge.compat.v21 import dl as dl21
from bridge.compat.v22 import dl
from bridge.errors import UnsupportedError
from bridge.runtime.loop.requirements import refuse_unfit_trainer
from bridge.settings import trainer_options
from tests.parts import assert_same, plain_loop, training
from tests.projects import write_project
from tests.scaling.test_ranks import HERE, REPORTING, STAGES, TWO, assert_ranks_agree, run

pytestmark = pytest.mark.usefixtures("folder")
SHARDED = [*TWO, "--trainer.strategy", "fsdp"]
RUN = ["-m", "bridge", "run", "--catalyst", "22.04"]


@pytest.fixture
def check(python, folder):
    def check(*scenarios, flags=SHARDED, warm_child=True):
        done = run(
            python, folder, *RUN, *flags, HERE / "sharded.py", *scenarios, warm_child=warm_child
        )
        assert done.returncode == 0, done.stderr
        assert done.stdout.count(" passed ") == 2 * len(scenarios)
        return done

    return check


def test_shards_train_as_plain_pytorch_with_twice_the_batch(check):
    done = check(
        "each_rank_holds_half_and_the_model_comes_back_plain",
        "clipping_and_accumulation_across_epochs",
        "a_bare_backward_on_an_awkward_model",
        "a_gan",
        "every_optimizer_that_is_let_through",
        "recomputed_activations_and_two_backward_passes",
        "checkpoints_are_whole_and_resume",
        "the_best_epoch_is_loaded_at_the_end",
        "a_fairscale_engine",
        warm_child=False,
    )
    assert "Training on 2 cpu devices, sharded, precision 32-true" in done.stdout
    assert "becomes DDP" not in done.stderr and "does not follow" not in done.stderr


def test_what_would_train_differently_is_refused(check):
    done = check(
        "unfit_parts_are_refused", "unfit_batches_are_refused", "ranks_that_part_ways_are_refused"
    )
    assert "`.data` that was kept does not follow" in done.stderr


def test_a_strategy_object_with_bfloat16_and_validation_inside_a_loader(check):
    flags = ["--trainer.strategy.class_path", "FSDPStrategy", "--trainer.precision", "bf16-mixed"]
    check("in_bfloat16", flags=[*TWO, *flags, "--trainer.val_check_interval", "1"])


def test_two_stages_end_as_they_do_unsharded_and_lightning_saves_whole_weights(python, folder):
    fit = ["-m", "bridge", "fit", *write_project(REPORTING, STAGES)]
    assert run(python, folder, *fit, *TWO, "--logdir", "plain").returncode == 0
    unsharded = torch.load("second_0.pt")
    saver = ["--trainer.callbacks+", "ModelCheckpoint", "--trainer.callbacks.dirpath", "native"]
    saver += ["--trainer.callbacks.every_n_train_steps", "1"]
    done = run(python, folder, *fit, *SHARDED, *saver, "--logdir", "logs")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("devices, sharded") == 2
    assert_ranks_agree()
    torch.testing.assert_close(torch.load("second_0.pt"), unsharded)
    native = torch.load(max(Path("native").iterdir(), key=lambda it: it.stat().st_mtime_ns))
    weights = {name.removeprefix("model."): it for name, it in native["state_dict"].items()}
    torch.testing.assert_close(weights, dict(unsharded["weights"]))


SCALED = """
import torch
from catalyst import dl
from lightning.pytorch.plugins import MixedPrecision
from bridge.settings import trainer_options
from tests.parts import training

plugin = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu"))
with trainer_options(lambda: {"plugins": [plugin]}):
    dl.SupervisedRunner().train(**training())
"""


def test_a_loss_scaler_is_refused(python, folder):
    Path("scaled.py").write_text(SCALED)
    done = run(python, folder, *RUN, *SHARDED, "scaled.py")
    assert done.returncode != 0
    assert "a loss scaler cannot follow sharded gradients" in done.stderr


@pytest.mark.parametrize(
    ("strategy", "reason"),
    [
        ("deepspeed_stage_2", "must own the backward pass"),
        ("fsdp_cpu_offload", "cannot be honoured"),
        (FSDPStrategy(sharding_strategy="SHARD_GRAD_OP"), "cannot be honoured"),
        (ModelParallelStrategy(tensor_parallel_size=2), "cannot be honoured"),
    ],
)
def test_a_strategy_that_cannot_be_honoured_names_the_one_that_can(strategy, reason):
    refusal = pytest.raises(UnsupportedError, match=f"{reason}.*\n.*--trainer.strategy fsdp")
    with trainer_options(lambda: {"strategy": strategy}), refusal:
        dl.SupervisedRunner().train(**training())


def test_your_own_trainer_is_told_how_to_shard():
    trainer = lightning.Trainer(accelerator="cpu", strategy=ModelParallelStrategy(), logger=False)
    with pytest.raises(UnsupportedError, match=r"--trainer\.strategy fsdp to `bridge run`"):
        refuse_unfit_trainer(trainer)


def test_one_device_trains_the_whole_model():
    given = training()
    with trainer_options(lambda: {"strategy": "fsdp"}), pytest.warns(match="one device holds"):
        dl.SupervisedRunner().train(**given)
    assert_same(given["model"], plain_loop(training(), 1)[-1])


def test_a_sharded_engine_becomes_ddp_with_a_notice():
    engine = dl21.SharedDataParallelFairScaleEngine()
    notice = pytest.warns(match=r"FairScaleEngine becomes DDP.*--trainer.strategy fsdp")
    with trainer_options(lambda: {"devices": 1}), notice:
        dl21.SupervisedRunner().train(**training(), engine=engine)
