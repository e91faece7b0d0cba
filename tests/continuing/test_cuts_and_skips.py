"""Scripts that stop themselves or skip folds, and projects whose state is of format 1."""

import shutil
from pathlib import Path

import pytest

from tests.continuing import runs

SCRIPT = """
import os, signal, sys, time, torch
from pathlib import Path
from catalyst import dl

generation = int(sys.argv[1])


class Own(dl.Callback):
    epochs, was_told = 0, False

    def on_epoch_start(self, runner):
        self.epochs += 1
        print(f"epoch {{fold}}.{{self.epochs}}")
        if os.environ.get("STOP") == f"{{fold}}.{{self.epochs}}":
            os._exit(137)

    def is_late(self):
        return time.monotonic() > self.deadline

    def hear(self, *_):
        self.was_told = True

    def {event}(self, runner):
        if {condition}:
            runner.{flag} = True
        if self.epochs == 3:
            runner.{flag} = True


def an_hour_passes(_):
    if own.epochs == 2 and Path("slow").exists():
        monotonic = time.monotonic
        vars(time)["monotonic"] = lambda: monotonic() + 3600
        signal.raise_signal(signal.SIGUSR1)


torch.manual_seed(0)
for fold in range({folds}):
    if Path(f"fold{{fold}}").exists():
        continue
    model, own, timer = torch.nn.Linear(1, 1), Own(500), dl.Callback(1)
    own.deadline, timer.on_batch_start = time.monotonic() + 3000, an_hour_passes
    signal.signal(signal.SIGUSR1, own.hear)
    rows = torch.utils.data.TensorDataset(torch.ones(4, 1), torch.ones(4, 1) * fold)
    loader = torch.utils.data.DataLoader(rows, 2)
    dl.SupervisedRunner().train(
        model=model,
        criterion=torch.nn.MSELoss(),
        optimizer=torch.optim.SGD(model.parameters(), 0.01),
        loaders={{"train": loader, "valid": loader}},
        callbacks=[timer, own],
        num_epochs=4,
        logdir={logdir},
    )
    Path(f"fold{{fold}}").write_text(repr(model.bias.item()))
"""


@pytest.fixture
def run(bridge):
    def run(release, *, stop=None, **parts):
        flag = "early_stop" if release < "20" else "need_early_stop"
        usual = {"event": "on_epoch_end", "condition": "False", "folds": 1, "logdir": "'logs'"}
        Path("script.py").write_text(SCRIPT.format(**usual | parts, flag=flag))
        words = ["--catalyst", release, "--continue", "script.py", release[:2]]
        return bridge("run", *words, stop=stop)

    return run


def take_results():
    results = {path.name: path.read_text() for path in Path().glob("fold?")}
    for name in results:
        Path(name).unlink()
    return results


@pytest.mark.parametrize(
    ("release", "event", "condition"),
    [
        *((release, "on_epoch_end", "self.is_late()") for release in runs.RELEASES),
        ("21.12", "on_batch_end", "time.monotonic() > self.deadline"),
        ("22.04", "on_epoch_end", "self.was_told"),
    ],
)
def test_a_scripts_own_time_limit_is_no_finish(release, event, condition, run):
    parts = {"event": event, "condition": condition}
    assert run(release, **parts).returncode == 0
    expected = take_results()
    finished = run(release, **parts)  # by the stop in the third epoch, which reads no clock
    assert "has finished" in finished.stdout and take_results() == expected
    shutil.rmtree("logs")

    Path("slow").touch()
    assert run(release, **parts).returncode == 0 and take_results() != expected
    Path("slow").unlink()
    done = run(release, **parts)
    assert "continues after epoch 1" in done.stdout, done.stderr
    assert take_results() == expected


@pytest.mark.parametrize(
    ("logdir", "stop"), [("'logs'", "1.1"), ("'logs'", "1.3"), ("f'logs/{fold}'", "1.3")]
)
def test_skipping_a_fold_after_seeding_once_is_refused(logdir, stop, run):
    parts = {"folds": 2, "logdir": logdir}
    assert run("22.04", **parts).returncode == 0
    expected = take_results()
    shutil.rmtree("logs")
    assert run("22.04", stop=stop, **parts).returncode == 137

    done = run("22.04", **parts)
    assert done.returncode == 2 and "does not seed each training" in done.stderr, done.stderr

    Path("fold0").unlink()
    done = run("22.04", **parts)
    assert "epoch 0." not in done.stdout and take_results() == expected, done.stderr


def test_a_script_that_may_skip_states_of_format_1_is_refused(run, monkeypatch):
    """The sample is this script with two folds, killed in the third epoch of the second."""
    assert run("22.04", folds=2).returncode == 0
    expected = take_results()
    shutil.rmtree("logs")
    shutil.copytree(Path(__file__).with_name("samples") / "folds", "logs")
    done = run("22.04", folds=2)
    assert done.returncode == 2 and "known by their order" in done.stderr, done.stderr

    monkeypatch.setenv("BRIDGE_CONTINUE_WITHOUT", "order")
    done = run("22.04", folds=2)
    assert "continues after epoch 2" in done.stdout, done.stderr
    assert float(take_results()["fold1"]) == pytest.approx(float(expected["fold1"]))


def from_format_1(code):
    words = runs.write("22.04")
    shutil.copytree(Path(__file__).with_name("samples") / "22.04", "logs")
    parts = Path("src/parts.py")
    parts.write_text(parts.read_text().replace("        jitter = ", f"{code}        jitter = "))
    return words


def test_a_global_that_format_1_did_not_save_is_refused(bridge):
    words = from_format_1(
        "        global SEEN; SEEN = globals().get('SEEN', 0) + 1\n"
        "        index = min(index, SEEN)\n"
    )
    done = bridge("fit", *words, "--continue")
    assert done.returncode == 2 and "did not save:\n  global SEEN" in done.stderr, done.stderr


def test_a_configs_code_may_not_use_another_value_from_the_environment(bridge, monkeypatch):
    words = ["fit", *runs.write("22.04"), "--continue"]
    parts = Path("src/parts.py")
    text = parts.read_text().replace("        jitter = ", "        jitter = NOISE * ")
    parts.write_text(f"{text}\nimport os\nNOISE = float(os.environ['NOISE'])\n")
    monkeypatch.setenv("NOISE", "1")
    assert bridge(*words).returncode == 0
    monkeypatch.setenv("NOISE", "2")
    done = bridge(*words)
    assert done.returncode == 2 and "\n  global NOISE\n" in done.stderr, done.stderr
