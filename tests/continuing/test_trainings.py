"""Which state a training goes on from, when it counts as finished, and what a rerun keeps."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from tests.continuing import runs

RELEASE = dict(zip((19, 20, 21, 22), runs.RELEASES, strict=True))
every_generation = pytest.mark.parametrize("generation", RELEASE)
ONE = {"a": {}}


@pytest.fixture
def run(bridge, folder):
    shutil.copy(Path(__file__).with_name("folds.py"), folder)
    Path("logdir.txt").write_text("logs")

    def run(generation, plan, *flags, epochs=3, stop=None, arguments=(), cold=False):
        """The process, with the epochs that ran in it."""
        for name, content in {"plan": plan, "stop": stop}.items():
            Path(f"{name}.json").write_text(json.dumps(content))
        Path("epochs.txt").write_text("")
        script = ["folds.py", str(generation), str(epochs), *arguments]
        done = bridge("run", "--catalyst", RELEASE[generation], *flags, *script, cold=cold)
        done.epochs = " ".join(Path("epochs.txt").read_text().split())
        return done

    return run


def take_results(plan):
    files = [Path(f"{name}.json") for name in plan if Path(f"{name}.json").exists()]
    results = {it.stem: json.loads(it.read_text()) for it in files}
    for file in files:
        file.unlink()
    return results


def undisturbed(run, generation, plan, *flags, **options):
    done = run(generation, plan, *flags, **options)
    assert done.returncode == 0, done.stderr
    results = take_results(plan)
    shutil.rmtree("logs")
    return results


@pytest.mark.parametrize(
    ("generation", "setting"),
    [(19, "data"), (20, "rate"), (21, "seed"), (22, "weight"), (22, "data")],
)
def test_a_script_that_skips_what_is_done_finds_its_own_states(generation, setting, run):
    plan = {
        name: {setting: it * (0.1 if setting == "rate" else 1)} for it, name in enumerate("abc", 1)
    }
    expected = undisturbed(run, generation, plan)
    run(generation, plan, stop=["b", 1])
    assert run(generation, plan, "--continue", stop=["b", 3]).epochs == "b1 b2"
    done = run(generation, plan, "--continue")
    assert done.epochs == "b3 c1 c2 c3", done.stderr
    assert take_results(plan) == expected


@every_generation
def test_calls_in_another_order_find_their_own_states_and_checkpoints(generation, run):
    plan = {"a": {"data": 1}, "b": {"data": 2, "rate": 1.2}, "c": {"data": 3}}  # b diverges
    expected = undisturbed(run, generation, plan)
    run(generation, plan, stop=["b", 3])
    take_results(plan)
    done = run(generation, dict(reversed(plan.items())), "--continue")
    assert done.epochs == "c1 c2 c3 b3", done.stderr
    assert take_results(plan) == expected


@pytest.mark.parametrize(
    ("generation", "flags"), [(20, ""), (22, "--trainer.accelerator cpu --trainer.devices 2")]
)
def test_an_unseeded_script_draws_as_it_first_did(generation, flags, run):
    plan = {"a": {"data": None, "seed": None}}
    # Cold, as the restarted command is, since importing `rich` draws a random number.
    run(generation, plan, *flags.split(), epochs=2, cold=True)
    first = take_results(plan)["a"]
    done = run(generation, plan, "--continue", *flags.split())
    assert done.epochs == "a3", done.stderr
    assert take_results(plan)["a"]["rows"] == first["rows"]

    run(generation, plan, *flags.split(), epochs=1)
    assert take_results(plan)["a"]["rows"] != first["rows"]


def test_a_script_that_names_its_logdir_is_not_started_again(run):
    plan = {"a": {"data": None, "seed": None}}
    run(22, plan, stop=["a", 3], arguments=["--logdir=logs"])
    done = run(22, plan, "--continue", arguments=["--logdir=logs"])
    assert done.epochs == "a3" and "starts again" not in done.stdout


@every_generation
def test_more_epochs_train_further_and_fewer_are_refused(generation, run):
    plan = {"a": {"data": 1}, "b": {"data": 2}}
    expected = undisturbed(run, generation, plan, epochs=4)
    run(generation, plan, epochs=2)
    take_results(plan)
    assert run(generation, plan, "--continue", epochs=4).epochs == "a3 a4 b3 b4"
    assert take_results(plan) == expected
    done = run(generation, plan, "--continue", epochs=3)
    assert done.returncode == 2 and "it has done 4 epochs, and 3 are asked for" in done.stderr


def test_the_epochs_may_be_raised_in_the_source(run):
    script = Path("folds.py")
    script.write_text(script.read_text().replace("num_epochs=EPOCHS", "num_epochs=1"))
    run(22, ONE)
    take_results(ONE)
    script.write_text(script.read_text().replace("num_epochs=1", "num_epochs=2"))
    assert run(22, ONE, "--continue").epochs == "a2"


@pytest.mark.parametrize(
    ("generation", "cut", "left"),
    [
        (19, "--trainer.max_steps 2", "a1 a2 a3"),
        (20, "--trainer.max_steps 6", "a2 a3"),
        (21, "--trainer.max_steps 8", "a3"),
        (22, "--trainer.max_epochs 1", "a2 a3"),
        (22, "--trainer.fast_dev_run true", "a1 a2 a3"),
        (21, "--trainer.limit_train_batches 1", "a1 a2 a3"),
        *((it, "", "a1 a2 a3") for it in RELEASE),
    ],
)
def test_a_run_that_was_cut_short_is_not_finished(generation, cut, left, run):
    expected = undisturbed(run, generation, ONE)
    if not cut:
        Path("check").touch()
    assert run(generation, ONE, "--continue", *cut.split()).returncode == 0
    Path("check").unlink(missing_ok=True)
    take_results(ONE)
    done = run(generation, ONE, "--continue")
    assert done.epochs == left, done.stderr
    assert take_results(ONE) == expected


def test_a_time_limit_inside_a_later_epoch_loses_only_that_epoch(run):
    script, limit = Path("folds.py"), ["--trainer.max_time", "00:01:00:00"]
    hour_passes = """
    def on_batch_end(self, runner):
        if Path("slow").exists() and self.done == 1:
            import time
            time.monotonic = lambda now=time.monotonic: now() + 3600

    def on_epoch_end("""
    script.write_text(script.read_text().replace("\n    def on_epoch_end(", hour_passes))
    expected = undisturbed(run, 22, ONE)
    Path("slow").touch()
    assert run(22, ONE, *limit).epochs == "a1 a2"
    Path("slow").unlink()
    take_results(ONE)
    assert run(22, ONE, "--continue", *limit).epochs == "a2 a3"
    assert take_results(ONE) == expected
    assert len(Path("logs/csv_logger/train.csv").read_text().splitlines()) == 1 + 3


@pytest.mark.parametrize("stop", [None, ["a", 3]])
def test_changed_code_and_arguments_are_refused(stop, run):
    run(22, ONE, stop=stop, arguments=["--alpha", "1"])
    take_results(ONE)
    done = run(22, ONE, "--continue", arguments=["--alpha", "2"])
    assert done.returncode == 2 and "\n  the script's arguments\n" in done.stderr

    script = Path("folds.py")
    script.write_text(script.read_text().replace("* weight", "/ weight"))
    done = run(22, ONE, "--continue", arguments=["--alpha", "1"])
    assert done.returncode == 2 and "\n  folds.py: `Loss`\n" in done.stderr and not done.epochs
    assert "`resume` set to logs/checkpoints/model.last.pth" in done.stderr


def kept_biases():
    files = [it for it in Path("logs").rglob("best*") if it.suffix != ".pth"]
    contents = (torch.load(it) for it in files)
    return {it.get("model_state_dict", it)["bias"].item() for it in contents}


@every_generation
def test_a_rerun_keeps_the_best_weights_and_the_state(generation, run):
    expected = undisturbed(run, generation, ONE, epochs=4)
    run(generation, ONE)
    best = take_results(ONE)["a"]["best"]
    done = run(generation, ONE, stop=["a", 2])
    assert "best weights are kept in logs/earlier/1" in done.stderr
    assert "state for --continue is kept in logs/continue/earlier-1" in done.stderr
    assert kept_biases() == {best}
    assert {it.parent.name for it in Path("logs").rglob("*.pth")} == {"checkpoints"}

    shutil.move("logs/continue/earlier-1", "moved")
    shutil.rmtree("logs")
    shutil.move("moved", "logs")
    assert run(generation, ONE, "--continue", epochs=4).epochs == "a4"
    assert take_results(ONE) == expected


def test_only_the_latest_earlier_runs_are_kept(run):
    bests = []
    for data in range(6):
        run(20, {"a": {"data": data}}, epochs=1)
        bests.append(take_results(ONE)["a"]["best"])
    assert kept_biases() == set(bests[2:5])
    assert len(list(Path("logs/continue").glob("earlier-*"))) == 3


@pytest.mark.parametrize("is_smoke_test", [False, True])
def test_a_rerun_that_saved_nothing_gives_way_to_the_run_before(is_smoke_test, run):
    undisturbed_logs = run(21, ONE) and runs.outcome("logs")
    take_results(ONE)
    shutil.rmtree("logs")
    run(21, ONE, stop=["a", 3])
    if is_smoke_test:
        Path("check").touch()
    run(21, ONE, stop=None if is_smoke_test else ["a", 1])
    Path("check").unlink(missing_ok=True)
    take_results(ONE)
    assert run(21, ONE, "--continue").epochs == "a3"
    runs.assert_same(runs.outcome("logs"), undisturbed_logs)
