"""Two `train()` calls of 3 epochs, each of 5 training and 2 validation batches."""

import shutil
import signal
from pathlib import Path

import pytest
import torch

from tests.continuing import runs

RELEASE = dict(zip((19, 20, 21, 22), runs.RELEASES, strict=True))
every_generation = pytest.mark.parametrize("generation", RELEASE)


@pytest.fixture
def run(bridge, folder):
    shutil.copy(Path(__file__).with_name("script.py"), folder)

    def run(generation, *words, options=(), stop=None):
        flags = [it for it in words if it.startswith("--")]
        features = [it for it in words if it not in flags]
        own = ["--catalyst", RELEASE[generation], *flags, *options]
        words = ["run", *own, "script.py", str(generation), *features]
        return bridge(*words, stop=stop, warm_child="--trainer.devices" in options)

    return run


def take_outcome(done):
    assert done.returncode == 0, done.stderr
    results = {it.name: torch.load(it) for it in Path().glob("result-*.pt")}
    for name in results:
        Path(name).unlink()
    return runs.outcome("logs") | {name: runs.comparable(it) for name, it in results.items()}


def undisturbed_outcome(done):
    outcome = take_outcome(done)
    shutil.rmtree("logs")
    return outcome


@every_generation
def test_each_call_goes_on_where_it_was(generation, run):
    expected = undisturbed_outcome(run(generation))

    assert run(generation, "--continue", stop="batch:17:SIGKILL").returncode == -signal.SIGKILL
    # One epoch of the first call is left; this stops in the second epoch of the second.
    assert run(generation, "--continue", stop="batch:17:SIGKILL").returncode == -signal.SIGKILL
    done = run(generation, "--continue")

    assert "batches run: 14" in done.stdout
    runs.assert_same(take_outcome(done), expected)
    assert "afresh" not in done.stderr

    finished = run(generation, "--continue")
    assert "batches run: 0" in finished.stdout
    runs.assert_same(take_outcome(finished), expected)


@pytest.mark.parametrize(
    ("generation", "feature", "options"),
    [
        (20, "surgery", ""),
        (22, "surgery", ""),
        (21, "lookahead", ""),
        (22, "lazy", ""),
        (20, "half", "--trainer.precision 16-mixed"),
        (21, "steps", "--trainer.max_steps 12 --trainer.val_check_interval 4"),
        (22, "epochs", "--trainer.max_epochs 4"),
        (22, "ranks", "--trainer.devices 2"),
        (20, "sharded", "--trainer.devices 2 --trainer.strategy fsdp"),
    ],
)
def test_it_is_exact_with(generation, feature, options, run):
    options = options.split()
    expected = undisturbed_outcome(run(generation, feature, options=options))
    assert run(generation, feature, options=options, stop="batch:10:SIGKILL").returncode
    done = run(generation, feature, "--continue", options=options)
    assert "continues after epoch" in done.stdout, done.stderr
    runs.assert_same(take_outcome(done), expected)
    assert "afresh" not in done.stderr


def test_lightnings_callbacks_keep_their_state(run):
    """Nothing beats the first epoch by 10, so each call stops after its third."""
    stop = (
        "{class_path: EarlyStopping, init_args: {monitor: valid/loss, patience: 2, min_delta: 10}}"
    )
    options = ["--trainer.max_epochs", "9", "--trainer.callbacks", f"[{stop}]"]
    run(22, "native", options=options, stop="batch:16:SIGKILL")
    assert "batches run: 28" in run(22, "native", "--continue", options=options).stdout
    assert "batches run: 0" in run(22, "native", "--continue", options=options).stdout


def test_state_that_cannot_be_restored_is_refused_by_name(run, monkeypatch):
    first = run(22, "Cycler", "Lazy", "--continue", stop="batch:10:SIGKILL")
    assert (
        "--continue will refuse this run, for state that it cannot keep: Cycler.stream\n"
        in first.stderr
    )
    done = run(22, "Cycler", "Lazy", "--continue")
    assert done.returncode == 2 and "cannot be restored:\n  Cycler.stream\n  fix" in done.stderr

    monkeypatch.setenv("BRIDGE_CONTINUE_WITHOUT", "Cycler.stream")
    assert "batches run: 35" in run(22, "Cycler", "Lazy", "--continue").stdout


@every_generation
@pytest.mark.parametrize(
    ("name", "status", "exception"),
    [("SIGTERM", 143, "Terminated"), ("SIGINT", 130, "KeyboardInterrupt")],
)
def test_a_signal_ends_the_script_and_says_how_to_go_on(generation, name, status, exception, run):
    stopped = run(generation, "verbose", stop=f"batch:10:{name}")

    assert stopped.returncode == status, stopped.stderr
    assert stopped.stdout.count(f"on_exception: {exception}") == 1
    assert "repeat the command with --continue" in stopped.stderr
    assert "Traceback" not in stopped.stderr and "batches run" not in stopped.stdout
    board = {19: "train_log", 20: "train_log"}.get(generation, "tensorboard/train")
    points = [tag for tag, _, _ in runs.outcome("logs")[board]]
    assert points.count("loss/epoch") == 1
    if generation < 21:  # all batches before the one that the signal came in
        assert points.count("loss/batch") >= 7
    assert "batches run: 35" in run(generation, "verbose", "--continue").stdout


def test_a_training_with_another_rate_finds_no_state(run, monkeypatch):
    run(22, "plain", stop="batch:10:SIGKILL")
    monkeypatch.setenv("RATE", "0.5")
    done = run(22, "plain", "--continue")
    assert "optimizer/0/lr: 0.05 -> 0.5" in done.stderr and "batches run: 42" in done.stdout


def test_a_training_without_a_logdir_says_that_it_starts_afresh(run):
    done = run(22, "no-logdir", "--continue")
    assert "batches run: 42" in done.stdout and "keeps no state" in done.stderr


@every_generation
def test_a_loss_that_is_not_finite_is_reported_with_its_step(generation, run):
    stderr = run(generation, "Spoiler").stderr
    assert "the loss is nan at step 3 of loader `train`, in epoch 2" in stderr
    assert "the loss is nan at step 1 of loader `valid`, in epoch 2" in stderr
    assert "in epoch 3" not in stderr
