import json
import os
import sys
from pathlib import Path

import optuna
import pytest
import torch

from tests.parity import parity
from tests.projects import write_project

SEARCH = {"stages": {"optimizer_params": {"lr": "trial.suggest_categorical('lr', [0.5])"}}}
STORED = ("--storage", "sqlite:///study.db", "--study-name", "first")


@pytest.fixture
def dl(command):
    return lambda release, *words: command(
        "run", "--catalyst", release, "-m", "catalyst.dl", *words
    )


def weights(logdir):
    return torch.load(f"{logdir}/checkpoints/last.pth", weights_only=False)["model_state_dict"]


def test_run_takes_the_options_of_fit(dl, command):
    write_project()
    options = ["--trainer.gradient_clip_val", "0.01", "--continue", "-e", "2"]
    command("fit", "config.yml", "--catalyst", "20.12", "--logdir", "fit", *options)
    done = dl("20.12", "run", "--config=config.yml", *options)
    assert done.returncode == 0, done.stderr
    torch.testing.assert_close(weights("logs"), weights("fit"), rtol=0, atol=0)


def test_a_script_may_parse_for_itself(python, folder):
    write_project()
    Path("launch.py").write_text(
        "import bridge; bridge.install('19.11.1')\n"
        "from catalyst.dl.scripts import run\n"
        "args, unknown = run.parse_args()\n"
        "args.logdir, args.fold = f'seed{args.seed}', 3\n"
        "run.main(args, unknown)\n"
    )
    words = ["-C", "config.yml", "--stages/optimizer_params/lr=0.1:float"]
    done = python.run([sys.executable, "launch.py", *words], folder)
    assert done.returncode == 0, done.stderr
    config = json.loads(Path("seed42/configs/_config.json").read_text())
    assert (config["args"]["fold"], config["stages"]["optimizer_params"]["lr"]) == (3, 0.1)


def test_trials_with_the_same_values_give_the_score_of_a_plain_run(dl):
    stage = {"stage_params": {"minimize_metric": False}}
    configs = write_project(
        overlay={"args": {"autoresume": "last"}, "stages": {**SEARCH["stages"], "train": stage}}
    )
    done = dl("20.12", "tune", "-C", *configs, "--n-trials", "2", "--n-jobs", "2", *STORED)
    assert done.returncode == 0, done.stderr
    dl("20.12", "run", "-C", "config.yml", "--logdir", "plain")
    plain = torch.load("plain/checkpoints/best.pth", weights_only=False)["valid_metrics"]["loss"]
    study = optuna.load_study(study_name="first", storage=STORED[1])
    assert [trial.value for trial in study.trials] == [plain, plain]
    assert study.direction.name == "MAXIMIZE"


@pytest.mark.parametrize(
    ("overlay", "flags", "said"),
    [
        (SEARCH, "--continue", "not for a study"),
        (SEARCH, "--trainer.devices 2", "several ranks"),
        ({"a": "trial.suggest_flaot('a', 0, 1)"}, "", "overlay.yml:1: `trial.suggest_flaot"),
        ({"study_params": {"sampler_params": {"sampler": "TPESamper"}}}, "", "`TPESampler`?"),
    ],
)
def test_a_study_that_cannot_work_is_refused(program, overlay, flags, said):
    configs = " ".join(write_project(overlay=overlay))
    status, output = program("20.12", f"catalyst-dl tune -C {configs} --n-trials 1 {flags}")
    assert (status, said in output) == (2, True), output


def test_hydra_reports_a_mistake_without_a_traceback(dl):
    Path("config.yaml").write_text("runner: {_target_: catalyst.runners.Missing}\n")
    done = dl("21.12", "run", "--hydra", "--config-dir", ".", "--config-name", "config")
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr
    assert "catalyst.runners.Missing" in done.stderr
    assert "Warning" not in done.stderr


@pytest.mark.parametrize(
    ("release", "traced"),
    [("19.6.3", "traced.pth"), ("20.2.4", "trace/traced-best-forward.pth")],
)
def test_trace_computes_what_the_best_checkpoint_does(dl, release, traced):
    write_project()
    dl(release, "run", "-C", "config.yml")
    done = dl(release, "trace", "logs")
    assert done.returncode == 0, done.stderr
    expected = torch.nn.functional.linear(torch.ones(2, 4), **weights("logs"))
    torch.testing.assert_close(torch.jit.load(f"logs/{traced}")(torch.ones(2, 4)), expected)


@pytest.mark.parametrize("words", [[], ["-C", "other.yml"]])
def test_catalyst_run_reads_config_yml_unless_it_is_given_another(command, words):
    for name in ("config.yml", "other.yml"):
        runner = f"runner: {{_target_: pathlib.Path, args: [{name}.ran]}}"
        Path(name).write_text(f"{runner}\nrun: [{{_call_: touch}}]\n")
    done = command("run", "--catalyst", "22.4", "-m", "catalyst.contrib.scripts.run", *words)
    assert done.returncode == 0, done.stderr
    assert [path.stem for path in Path().glob("*.ran")] == (words[1:] or ["config.yml"])


@pytest.mark.parametrize("release", ["19.12", "20.12"])
def test_trace_names_what_the_run_does_not_have(dl, release):
    write_project()
    dl(release, "run", "-C", "config.yml")
    for flag, kind in (("--stage", "stage"), ("--method", "method"), ("-c", "checkpoint")):
        done = dl(release, "trace", "logs", flag, "absent")
        assert (done.returncode, f"no {kind} `absent`" in done.stderr) == (2, True), done.stderr


HYDRA_JOB = """
args: {logdir: logs}
runner: {_target_: catalyst.runners.SupervisedHydraRunner}
model: {_target_: programs.parts.Net}
stages:
  first: &stage
    num_epochs: 1
    loaders:
      batch_size: 8
      num_workers: 0
      datasets: {train: {_target_: programs.parts.Digits, start: 0, stop: 16}}
    callbacks:
      saver: {_target_: catalyst.dl.CheckpointCallback, logdir: logs}
  second:
    <<: *stage
    callbacks:
      saver: {_target_: catalyst.dl.CheckpointCallback, logdir: logs, load_on_stage_start: last}
"""


def test_ranks_share_a_logdir_though_hydra_dates_their_folders_apart(command, monkeypatch):
    Path("config.yaml").write_text(HYDRA_JOB)
    monkeypatch.setenv("PYTHONPATH", str(Path(parity.__file__).with_name("support")), os.pathsep)
    program = "run --catalyst 21.12 --trainer.devices 2 -m catalyst.dl.scripts.hydra_run"
    job = "--config-dir . --config-name config hydra.run.dir=jobs/${now:%s%f}"
    done = command(*program.split(), *job.split(), warm_child=True)
    assert done.returncode == 0, done.stderr
    assert len(list(Path().glob("jobs/*"))) == 2
    assert len(list(Path().glob("jobs/*/logs/second.1.pth"))) == 1
