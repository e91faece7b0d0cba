"""What the state holds: each tensor once, and no secret."""

import shutil
import signal
from pathlib import Path

import pytest
import torch

from tests.continuing import runs

SCRIPT = """
import os, sys, torch
from catalyst import dl

generation = int(sys.argv[1])
torch.manual_seed(0)
model = torch.nn.Sequential(*(torch.nn.Linear({width}, {width}) for _ in range(2)))


class Own(dl.Callback):
    ends = 0

    def on_epoch_start(self, _):
        if self.ends == 2 and os.environ.get("STOP"):
            os.kill(os.getpid(), 9)

    def on_epoch_end(self, _):
        self.ends += 1
        {epoch}


own, points = Own(500), torch.utils.data.TensorDataset(*torch.randn(2, 4, {width}))
loader = torch.utils.data.DataLoader(points, 2)
watch = {{"valid_loader": "valid", "valid_metric": "loss", "minimize_valid_metric": True}}
dl.SupervisedRunner().train(
    model=model,
    criterion=torch.nn.MSELoss(),
    optimizer=torch.optim.Adam(model.parameters()),
    loaders={{"train": loader, "valid": loader}},
    callbacks=[own],
    num_epochs=3,
    logdir="logs",
    **(watch if generation > 20 else {{}}),
)
print("result:", [it.sum().item() for it in model.parameters()], vars(own).get("held"))
"""
WIDTH = 512
WEIGHTS = 2 * WIDTH * WIDTH * 4


@pytest.fixture
def run(bridge):
    def run(release, *flags, epoch="pass", width=2, arguments=(), **how):
        Path("script.py").write_text(SCRIPT.format(width=width, epoch=epoch))
        words = ["--catalyst", release, *flags, "script.py", release[:2], *arguments]
        return bridge("run", *words, **how)

    return run


def result_of(done):
    assert done.returncode == 0, done.stderr
    return done.stdout.partition("result:")[2]


def bytes_of_its_own(folder):
    files = (it.stat() for it in Path(folder).rglob("*") if it.is_file())
    return sum(it.st_size for it in files if it.st_nlink == 1)


@pytest.mark.parametrize("release", runs.RELEASES)
def test_the_state_leaves_to_a_checkpoint_what_that_holds(release, run):
    expected = result_of(run(release, width=WIDTH))
    moments = 2 * WEIGHTS if release == "22.04" else 0  # its checkpoints hold weights alone
    assert bytes_of_its_own("logs/continue") < moments + WEIGHTS / 4
    assert all(it.stat().st_ino != other.stat().st_ino for it, other in pairs_of_checkpoints())
    shutil.rmtree("logs")
    assert run(release, width=WIDTH, stop="yes").returncode == -signal.SIGKILL
    shutil.rmtree("logs/checkpoints")
    assert result_of(run(release, "--continue", width=WIDTH)) == expected


def pairs_of_checkpoints():
    files = list(Path("logs/checkpoints").glob("*.pth"))
    return [(it, other) for it in files for other in files if it != other]


def test_weights_that_change_after_the_checkpoint_are_saved_too(run):
    how = {"width": WIDTH, "epoch": "model[0].weight.data[7, 7] += 1"}
    expected = result_of(run("21.12", **how))
    shutil.rmtree("logs")
    run("21.12", stop="yes", **how)
    assert result_of(run("21.12", "--continue", **how)) == expected


def test_a_checkpoint_that_was_overwritten_in_place_is_not_taken_for_the_state(run):
    run("22.04", width=WIDTH, stop="yes")
    path = "logs/checkpoints/model.last.pth"
    torch.save({name: it * 2 for name, it in torch.load(path).items()}, path)
    done = run("22.04", "--continue", width=WIDTH)
    assert done.returncode == 1 and "overwritten in place" in done.stderr


def assert_nowhere(*secrets):
    for path in filter(Path.is_file, Path("logs").rglob("*")):
        assert not [it for it in secrets if it.encode() in path.read_bytes()], path


def test_text_from_outside_is_filled_in_again_and_not_stored(run, monkeypatch):
    held = (
        "self.held = {sys.argv[3]: 'Bearer ' + os.environ['CHAT_TOKEN'], 1: os.environb[b'ROOM']}"
    )
    how = {"epoch": f"if self.ends == 1: {held}", "arguments": ["--who", "made-up-name"]}
    monkeypatch.setenv("CHAT_TOKEN", "made-up-token")
    monkeypatch.setenv("ROOM", "made-up-room")
    run("20.12", stop="yes", **how)
    assert_nowhere("made-up")

    monkeypatch.delenv("ROOM")
    done = run("20.12", "--continue", **how)
    assert done.returncode == 2 and "Own.held" in done.stderr

    monkeypatch.setenv("ROOM", "made-up-room")
    monkeypatch.setenv("CHAT_TOKEN", "renewed-token")
    result = result_of(run("20.12", "--continue", **how))
    assert "{'made-up-name': 'Bearer renewed-token', 1: b'made-up-room'}" in result
    assert_nowhere("made-up", "renewed")


def test_a_token_from_elsewhere_is_not_stored(run):
    Path("login").write_text("made-up-token")
    how = {"epoch": "self.headers = {'Authorization': open('login').read()}"}
    run("22.04", stop="yes", **how)
    assert_nowhere("made-up")
    assert "cannot be restored:\n  Own.headers" in run("22.04", "--continue", **how).stderr


@pytest.mark.parametrize("release", ["20.12", "21.12"])
def test_a_key_among_a_configs_overrides_is_in_no_file(release, bridge):
    words = runs.write(release, lambda it: it.update(shared={"api_key": None}))
    done = bridge("fit", *words, "--shared/api_key=made-up-key:str")
    assert done.returncode == 0, done.stderr
    assert_nowhere("made-up-key")


def test_an_unseeded_config_goes_on_with_its_first_rows_and_weights(bridge):
    words = ["fit", *runs.write("22.04", lambda it: it.pop("seed")), "--continue"]
    assert bridge(*words, stop="sample:90:SIGKILL").returncode == -signal.SIGKILL
    done = bridge(*words)
    assert "continues after epoch 1" in done.stdout and "again" not in done.stdout, done.stderr


def test_a_config_whose_data_has_changed_is_refused(bridge):
    words = ["fit", *runs.write("21.12"), "--continue"]
    parts = Path("src/parts.py")
    parts.write_text(parts.read_text().replace("+ wrong", "+ wrong + int(open('shift').read())"))
    Path("shift").write_text("0")
    bridge(*words, stop="sample:90:SIGKILL")
    Path("shift").write_text("1")
    before = runs.outcome("logs")
    done = bridge(*words)
    runs.assert_same(runs.outcome("logs"), before)
    assert done.returncode == 2 and "\n  the data's rows\n" in done.stderr
