"""`fit --continue`: the folder, the lock, changed configs and the stored format."""

import os
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import torch

from tests.continuing import runs

every_release = pytest.mark.parametrize("release", runs.RELEASES)
SAMPLES = Path(__file__).with_name("samples")
IN_THE_SECOND_EPOCH = "sample:90:SIGKILL"


def files_in(folder):
    return {it: it.read_bytes() for it in Path(folder).rglob("*") if it.is_file()}


def assert_same_weights(got, expected):
    """Not to the last bit, since another machine has written the samples."""
    names, wanted = ({it.relative_to(top) for it in top.rglob("*.pth")} for top in (got, expected))
    assert names == wanted != set()
    for name in names:
        files = [torch.load(top / name) for top in (got, expected)]
        torch.testing.assert_close(*(it.get("model_state_dict", it) for it in files))


@every_release
def test_a_folder_of_format_1_goes_on(release, bridge, undisturbed):
    """The samples are this project, killed in mid-run. A renamed attribute would show here."""
    words = runs.write(release)
    shutil.copytree(SAMPLES / release, "logs")
    done = bridge("fit", *words, "--continue")
    assert done.returncode == 0 and "continues after epoch" in done.stdout, done.stderr
    got, expected = (runs.outcome(it) for it in ("logs", undisturbed(release)))
    assert sorted(got) == sorted(expected)
    assert_same_weights(Path("logs"), undisturbed(release))


@every_release
def test_a_folder_of_format_2_goes_on(release, bridge):
    """Each sample was killed in mid-run, and brings the project that its state knows by digests."""
    for folder in (".", "undisturbed"):
        with tarfile.open(SAMPLES / "format_2" / f"{release}.tar.gz") as sample:
            sample.extractall(folder, filter="data")
    shutil.rmtree("undisturbed/logs")
    words = ["fit", "config.yml", "--catalyst", release]
    assert bridge(*words, folder=Path("undisturbed").absolute()).returncode == 0
    done = bridge(*words, "--continue")
    assert done.returncode == 0 and "continues after epoch" in done.stdout, done.stderr
    assert_same_weights(Path("logs"), Path("undisturbed/logs"))


def test_the_state_is_a_lightning_checkpoint_outside_checkpoints(bridge):
    assert bridge("fit", *runs.write("22.04"), "--continue").returncode == 0
    (path,) = Path("logs").rglob("*.ckpt")
    state = torch.load(path, weights_only=True)
    assert path.parts[:2] == ("logs", "continue")
    assert (state["bridge"]["format_version"], state["epoch"], state["global_step"]) == (2, 2, 18)
    assert "pytorch-lightning_version" in state and len(state["optimizer_states"]) == 1
    last = torch.load("logs/checkpoints/model.last.pth")
    torch.testing.assert_close(state["state_dict"], {f"model.{k}": it for k, it in last.items()})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: torch.save({"bridge": {"format_version": 3}}, path), "upgrade bridge"),
        (lambda path: torch.save([1], path), "is not the state of a run"),
        (lambda path: os.truncate(path, 500), "cut short"),
    ],
)
def test_a_state_that_cannot_be_read_is_an_error(damage, message, bridge):
    words = runs.write("22.04")
    bridge("fit", *words, stop=IN_THE_SECOND_EPOCH)
    damage("logs/continue/stage-0001.ckpt")
    before = files_in("logs/checkpoints")
    done = bridge("fit", *words, "--continue")
    assert done.returncode == 1 and "stage-0001.ckpt" in done.stderr and message in done.stderr
    assert files_in("logs/checkpoints") == before


@every_release
def test_a_finished_run_is_not_trained_again(release, bridge, undisturbed):
    words = runs.write(release)
    shutil.copytree(undisturbed(release), "logs")
    done = bridge("fit", *words, "--continue", stop="sample:1:SIGKILL")
    assert done.returncode == 0 and "has finished" in done.stdout, done.stderr
    runs.assert_same(runs.outcome("logs"), runs.outcome(undisturbed(release)))


@pytest.mark.parametrize("release", ["20.02.4", "20.12", "21.12"])
@pytest.mark.parametrize("has_checkpoints", [False, True])
def test_autoresume_decides_as_it_did_when_the_run_began(release, has_checkpoints, bridge):
    words = ["fit", *runs.write(release), "--autoresume", "last"]
    Path("before").mkdir()
    if has_checkpoints:
        bridge(*words, stop="state:2:SIGKILL")
        shutil.move("logs/checkpoints", "before")

    def outcome_of(*stops):
        shutil.rmtree("logs", ignore_errors=True)
        shutil.copytree("before", "logs")
        for stop in stops:
            assert bridge(*words, "--continue", stop=stop).returncode == -signal.SIGKILL
        done = bridge(*words, "--continue")
        assert done.returncode == 0, done.stderr
        return runs.outcome("logs")

    # Before the first state, and when `last` is ahead of the state.
    later = f"state:{2 if has_checkpoints else 4}:SIGKILL"
    runs.assert_same(outcome_of("state:1:SIGKILL", later), outcome_of())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hidden: 6", "hidden: 7", "model_params/hidden: 6 -> 7"),
        ("  first:", "  warm_up:", "stages/warm_up"),
        ("patience: 2", "patience: 4", "stages/first/callbacks_params/stop/patience: 2 -> 4"),
        ("0.1 * random", "0.2 * random", "src/parts.py: `Points`"),
    ],
)
def test_a_changed_project_is_refused_and_stays_as_it_was(old, new, message, bridge, undisturbed):
    words, file = runs.write("20.12"), Path("src/parts.py" if "random" in old else "config.yml")
    bridge("fit", *words, stop=IN_THE_SECOND_EPOCH)
    before = files_in("logs/configs") | files_in("logs/code") | files_in("logs/checkpoints")
    file.write_text(file.read_text().replace(old, new))
    done = bridge("fit", *words, "--continue")
    assert done.returncode == 2 and message in done.stderr
    assert "`resume` set to logs/checkpoints/last.pth" in done.stderr
    assert before.items() <= files_in("logs").items()

    file.write_text(f"# A comment is no change.\n{file.read_text().replace(new, old)}")
    assert "continues after epoch 1" in bridge("fit", *words, "--continue").stdout
    runs.assert_same(runs.outcome("logs"), runs.outcome(undisturbed("20.12")))
    assert Path("logs/configs/config.yml").read_bytes() == before[Path("logs/configs/config.yml")]


@pytest.mark.parametrize("release", runs.RELEASES[:3])
def test_more_epochs_in_an_earlier_stage_give_the_longer_run(release, bridge):
    def lasting(epochs):
        def change(config):
            first = config["stages"]["first"]
            first.get("state_params", first)["num_epochs"] = epochs

        return ["fit", *runs.write(release, change), "--continue"]

    def checkpoints():
        last = (torch.load(f"logs/checkpoints/{it}.pth") for it in ("best_full", "last_full"))
        return runs.comparable(list(last))

    assert bridge(*lasting(2)).returncode == 0
    expected = checkpoints()
    shutil.rmtree("logs")
    assert bridge(*lasting(1)).returncode == 0
    done = bridge(*lasting(2))
    assert "`first` in logs continues after epoch 1" in done.stdout, done.stderr
    assert done.returncode == 0 and checkpoints() == expected


@pytest.mark.parametrize("release", ["20.12", "21.09"])
def test_a_first_stage_that_found_no_best_does_not_load_its_own(release, bridge):
    def loads_best(config):
        stages = config["stages"]
        savers = stages.get("callbacks_params") or stages["first"]["callbacks"]
        savers["saver"]["load_on_stage_start"] = "best"

    words = ["fit", *runs.write(release, loads_best), "--continue"]
    assert bridge(*words).returncode == 0
    expected = runs.outcome("logs")
    shutil.rmtree("logs")
    assert bridge(*words, stop="state:3:SIGKILL").returncode == -signal.SIGKILL
    done = bridge(*words)
    assert "continues after epoch 2" in done.stdout, done.stderr
    runs.assert_same(runs.outcome("logs"), expected)


@pytest.mark.parametrize("release", runs.RELEASES)
def test_a_run_that_resumed_in_its_own_folder_goes_on(release, bridge):
    last = "model.last.pth" if release == "22.04" else "last_full.pth"
    words = ["fit", *runs.write(release)]
    resuming = [*words, "--resume", f"logs/checkpoints/{last}"]
    bridge(*words, stop="state:2:SIGKILL")
    shutil.copytree("logs", "before")
    assert bridge(*resuming).returncode == 0
    expected = runs.outcome("logs")
    shutil.rmtree("logs")
    shutil.move("before", "logs")
    # Setting the earlier state aside counts as one, so this is before the first that is saved.
    assert bridge(*resuming, stop="state:2:SIGKILL").returncode == -signal.SIGKILL
    assert bridge(*resuming, "--continue", stop="state:2:SIGKILL").returncode == -signal.SIGKILL
    done = bridge(*resuming, "--continue")
    assert "continues after epoch 1" in done.stdout, done.stderr
    runs.assert_same(runs.outcome("logs"), expected)


def test_a_later_stage_may_have_another_shape(bridge):
    """It starts from the best weights of the stage before, and then replaces that file."""
    words = runs.write("19.11.1", lambda it: it["stages"].pop("third"))
    source = Path("src/__init__.py")
    widening = 'model.head = nn.Linear(6, 5) if stage == "second" else model.head'
    text = source.read_text().replace('model.head.bias.requires_grad_(stage != "second")', widening)
    source.write_text(f"from torch import nn\n{text}")
    assert bridge("fit", *words, "--logdir", "whole").returncode == 0
    bridge("fit", *words, stop="sample:250:SIGKILL")
    assert torch.load("logs/checkpoints/best.pth")["stage"] == "second"
    done = bridge("fit", *words, "--continue")
    assert done.returncode == 0, done.stderr
    last = (
        torch.load(f"{it}/checkpoints/last.pth")["model_state_dict"] for it in ("logs", "whole")
    )
    torch.testing.assert_close(*last, rtol=0, atol=0)


@pytest.mark.parametrize("release", ["20.12", "21.12"])
def test_a_copy_of_a_run_leaves_the_original_alone(release, bridge):
    def moves_with_the_logdir(config):
        for stage in config["stages"].values() if release == "21.12" else ():
            saver = stage["callbacks"]["saver"]
            saver |= {"logdir": None, "use_runner_logdir": True, "use_logdir_postfix": True}

    words = runs.write(release, moves_with_the_logdir)
    bridge("fit", *words, stop=IN_THE_SECOND_EPOCH)
    shutil.copytree("logs", "the copy")
    before = files_in("logs")
    done = bridge("fit", *words, "--continue", "--logdir", "the copy")
    assert "continues after epoch 1" in done.stdout and done.returncode == 0, done.stderr
    assert files_in("logs") == before


@pytest.mark.parametrize("release", runs.RELEASES[:3])
def test_a_dated_folder_is_refused(release, bridge):
    words = [*runs.write(release, lambda it: it["args"].pop("logdir")), "--baselogdir", "base"]
    done = bridge("fit", *words, "--continue")
    assert done.returncode == 2 and "baselogdir" in done.stderr and not Path("base").exists()


def test_a_run_in_a_dated_folder_says_its_name(bridge):
    words = [*runs.write("20.12", lambda it: it["args"].pop("logdir")), "--baselogdir", "base"]
    stderr = bridge("fit", *words, stop="sample:90:SIGTERM").stderr
    (logdir,) = Path("base").iterdir()
    assert f"--continue --logdir {logdir}" in stderr
    done = bridge("fit", *words, "--continue", "--logdir", str(logdir))
    assert "continues after epoch 1" in done.stdout


def test_a_config_without_a_logdir_is_refused(bridge):
    done = bridge("fit", *runs.write("22.04", lambda it: it["run"][0].pop("logdir")), "--continue")
    assert done.returncode == 2 and "needs a log folder" in done.stderr


def test_two_runs_cannot_share_a_folder_and_a_killed_one_leaves_no_lock(bridge):
    words = runs.write("20.12")
    argv = [sys.executable, "-m", "bridge", "fit", *words]
    first = subprocess.Popen(argv, env=os.environ | {"STOP": "sample:90:SIGSTOP"})
    try:
        assert os.WIFSTOPPED(os.waitpid(first.pid, os.WUNTRACED)[1])
        before = files_in("logs")
        for flags in ([], ["--continue"]):
            second = bridge("fit", *words, *flags)
            assert second.returncode == 1
            assert f"another run is writing to this folder (process {first.pid}" in second.stderr
        assert files_in("logs") == before
    finally:
        first.kill()
        first.wait()
    assert bridge("fit", *words, "--continue").returncode == 0


def test_fit_continues_from_python(folder, python):
    runs.write("22.04")
    call = "bridge.fit('config.yml', catalyst='22.04', continue_=True)"
    Path("twice.py").write_text(f"import bridge\n{call}\nprint('epochs:', {call}.epoch_step)")
    done = python.run([sys.executable, "twice.py"], folder)
    assert done.stdout.count("train (1/6)") == 1 and "epochs: 3" in done.stdout, done.stderr
