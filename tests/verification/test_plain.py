"""`verify` against ordinary Lightning projects. The legacy one has 5 epochs of 6 batches."""

import os

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.verification.migrations import (
    MAIN,
    assert_same,
    compared,
    first_difference,
    stage_config,
    write_legacy,
    write_migrated,
)

FIRST_STEP = "stage 1 train, step 1 (epoch 1, batch 1)"


def single(main=MAIN, **changes):
    return write_migrated({"config.yaml": stage_config(**changes)}, main)


def curves(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {tag: [it.value for it in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_a_faithful_migration_passes_and_leaves_only_two_runs(command, folder):
    (temporary := folder.parent / "temporary").mkdir()
    words = "verify", *write_legacy(), "--catalyst", "19.11", "--against", single()

    done = command(*words, env=os.environ | {"TMPDIR": str(temporary)})

    assert_same(done)
    counts = compared(done)
    assert counts["1 train", "loss"] == counts["1 train", "learning rate"] == 3 * 4
    assert counts["1 train", "validation metrics"] == 3 * 2
    assert "does not log it: valid/accuracy01, valid_shifted/accuracy01\n" in done.stdout
    (traces,) = temporary.glob("bridge-*")
    assert f"tensorboard --logdir {traces}" in done.stdout
    legacy, migrated = curves(traces / "legacy"), curves(traces / "migrated")
    assert legacy["1_train/lr"] == [0.5] * 12
    for tag in ("loss", "lr", "gradient_norm", "valid/loss"):
        assert migrated[f"1_train/{tag}"] == pytest.approx(legacy[f"1_train/{tag}"])


@pytest.mark.parametrize(
    ("changes", "where", "values"),
    [
        (
            {"model": {"lr": 0.501}},
            f"{FIRST_STEP}: learning rate of `body.0.weight`",
            ["0.5", "0.501"],
        ),
        ({"trainer": {"gradient_clip_val": 0.11}}, f"{FIRST_STEP}: gradient norm", None),
        ({"seed": 43}, "stage 1 train, before step 1: initial weights of `body.0.weight`", None),
        ({"model": {"seed": 43}}, f"{FIRST_STEP}: loss", None),
        ({"trainer": {"max_epochs": 6}}, "stage 1 train, as planned: epochs", ["5", "6"]),
        ({"trainer": {"max_epochs": 2}}, "stage 1 train, as planned: epochs", ["5", "2"]),
        ({"trainer": {"max_steps": 20}}, "stage 1 train, as planned: max_steps", ["inf", "20"]),
        (
            {"trainer": {"limit_train_batches": 5}},
            "stage 1 train, as planned: batches per epoch",
            ["6", "5"],
        ),
        (
            {"trainer": {"precision": "bf16-mixed"}},
            "stage 1 train, as planned: precision",
            ["32-true", "bf16-mixed"],
        ),
    ],
    ids=str,
)
def test_a_changed_setting_is_caught(verify, changes, where, values):
    place, *shown = first_difference(verify(write_legacy(), single(**changes)))

    assert place == where
    assert shown == values if values else shown[0] != shown[1]


@pytest.mark.parametrize(
    ("old", "new", "where"),
    [
        ("self.head", "self.top", "before step 1: parameter names"),
        ("Linear(6, 3)", "Linear(6, 4)", "before step 1: the shape of `head.weight`"),
        ("labels + 1", "labels + 2", "after step 6 (end of epoch 1): metric `valid_shifted/loss`"),
        ('/loss", self', '/cost", 2 * self', "(end of epoch 1): the validation metrics' names"),
        (
            "    def configure_optimizers",
            "    def on_train_epoch_end(self):\n"
            "        self.model.head.bias.data += self.current_epoch == 2\n"
            "    def configure_optimizers",
            "at the end: final weights of `head.bias`",
        ),
    ],
    ids=["name", "shape", "metric", "no metric", "final"],
)
def test_changed_code_is_caught(verify, old, new, where):
    done = verify(write_legacy(), single(MAIN.replace(old, new), trainer={"callbacks": []}))

    assert first_difference(done)[0].endswith(where)


def test_a_change_in_a_late_epoch_is_caught(verify):
    late = MAIN.replace("current_epoch + 1", "current_epoch % 4 + 1")

    assert first_difference(verify(write_legacy(), single(late)))[0].endswith("5, batch 1: loss")


def test_only_a_full_run_sees_a_change_in_a_late_batch(verify):
    late = MAIN.replace("batch[1])", "batch[1]) * (1 + (index == 5 and self.training))")
    projects = write_legacy(), single(late)

    assert_same(verify(*projects))
    done = verify(*projects, "--full")

    assert first_difference(done)[0] == "stage 1 train, step 6 (epoch 1, batch 6): loss"
    assert compared(done)["1 train", "loss"] == 5 * 6


def test_the_network_may_have_another_attribute(verify):
    assert_same(verify(write_legacy(), single(MAIN.replace("self.model", "self.network"))))


def test_a_run_that_diverges_alike_is_the_same(verify):
    legacy = write_legacy()

    done = verify(legacy, single(model={"lr": 1e38}), "--stages/optimizer_params/lr=1e38:float")

    assert_same(done)


def test_gpu_settings_are_set_aside_with_a_note(verify):
    legacy = write_legacy(overlay={"distributed_params": {"opt_level": "O1"}})
    scaled = {"precision": "16-mixed", "strategy": "ddp", "devices": 4, "accelerator": "auto"}

    done = verify(legacy, single(trainer=scaled))

    assert_same(done)
    assert "note: the migrated project ran with `devices: 1`, not `4`" in done.stdout


def test_a_short_run_ends_with_a_whole_accumulation(verify):
    """Lightning averages the batches' gradients where Catalyst 19 adds them up, one too few."""
    summing = {"optimizer": {"accumulation_steps": 4}}
    legacy = write_legacy(overlay={"stages": {"callbacks_params": summing}})
    main = MAIN.replace(
        "    def configure_optimizers",
        "    def backward(self, loss):\n        (loss * 3).backward()\n"
        "    def configure_optimizers",
    )

    done = verify(legacy, single(main, trainer={"accumulate_grad_batches": 3}))

    assert_same(done)
    assert compared(done)["1 train", "learning rate"] == 3 * 2


def test_a_schedule_sees_the_lengths_of_the_whole_run(verify):
    main = MAIN.replace(
        "    def configure_optimizers",
        "    def on_train_batch_start(self, *_):\n"
        "        assert self.trainer.estimated_stepping_batches == 5 * 6\n"
        "    def configure_optimizers",
    )

    assert_same(verify(write_legacy(), single(main)))


def three_stages(**changes):
    """Each later stage starts from the best epoch of the one before."""

    def saving(name):
        arguments = {"dirpath": "logs", "filename": name, "monitor": "valid/loss"}
        return {"callbacks": [{"class_path": "ModelCheckpoint", "init_args": arguments}]}

    second = {"start_from": "logs/first.ckpt", **changes}
    return {
        "stages/1_train.yaml": stage_config(trainer=saving("first")),
        "stages/2_tune.yaml": stage_config({"lr": 0.1, **second}, saving("second")),
        "stages/3_infer.yaml": stage_config({"start_from": "logs/second.ckpt"}),
    }


LATER_STAGES = {"stages": {"tune": {"optimizer_params": {"lr": 0.1}}, "infer": {}}}
INFERRING = """
Experiment.get_datasets = lambda self, stage: {
    name: rows for name, rows in datasets().items() if stage != "infer" or name != "train"
}
"""


def test_every_stage_is_compared(verify):
    done = verify(write_legacy(INFERRING, LATER_STAGES), write_migrated(three_stages()))

    assert_same(done)
    assert compared(done)["2 tune", "loss"] == 3 * 4
    assert compared(done)["3 infer", "validation metrics"] == 2


def test_a_later_stage_is_named(verify):
    done = verify(write_legacy(INFERRING, LATER_STAGES), write_migrated(three_stages(lr=0.2)))

    assert first_difference(done)[0].startswith("stage 2 tune, step 1 (epoch 1, batch 1): learning")


def test_a_missing_stage_is_caught(verify):
    done = verify(write_legacy(INFERRING, LATER_STAGES), single())

    assert first_difference(done) == ("stage 2 tune, at the start: the number of stages", "3", "1")
