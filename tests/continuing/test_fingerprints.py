"""What sets two trainings apart, and what does not. Each script runs with `n` 0, and then 1."""

import json
import textwrap
from pathlib import Path

import pytest

SCRIPT = """
import json, os, random, sqlite3, sys, time, timeit
from pathlib import Path
import numpy as np, pandas, torch
from catalyst import dl

n = int(Path("n").read_text())


class Rows(torch.utils.data.Dataset):
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.ones(1) * self.read(index), torch.ones(1)

    def read(self, index):
        return index


class Own(dl.Callback):
    def on_epoch_end(self, runner):
        print("trained")


data, own, loss, epochs, more = Rows(), Own(1), torch.nn.MSELoss(), 1, {{}}
{setting}
torch.manual_seed(0)
model = torch.nn.Linear(1, 1)
dl.SupervisedRunner().train(
    model=model,
    criterion=loss,
    optimizer=torch.optim.SGD(model.parameters(), 0.01),
    loaders={{"train": torch.utils.data.DataLoader(data, 2)}},
    callbacks=[own],
    num_epochs=epochs,
    logdir="logs",
    **more,
)
"""
RUN = ("run", "--catalyst", "22.04", "--continue", "script.py")


@pytest.fixture
def second_run(bridge, monkeypatch):
    def second_run(setting):
        Path("script.py").write_text(SCRIPT.format(setting=textwrap.dedent(setting)))
        for n in (0, 1):
            Path("n").write_text(str(n))
            Path("config.json").write_text(json.dumps({"weight": n}))
            monkeypatch.setenv("GIVEN", str(n))
            done = bridge(*RUN)
            assert n or done.returncode == 0, done.stderr
        return done

    return second_run


OTHER = {
    "many paths": "data.files = [Path(f'{it + n}.png') for it in range(300)]",
    "one of many records": "data.rows = [Rows(label=n * (it == 7)) for it in range(300)]",
    "the files of a table": """
        Path("0.txt").write_text(str(n))
        data.table = pandas.DataFrame({"path": ["0.txt"] * 4})
    """,
    "a store": """
        data.store = sqlite3.connect(":memory:")
        data.store.execute(f"create table rows as select {n}")
        Rows.read = lambda self, _: self.store.execute("select * from rows").fetchone()[0]
    """,
    "an attribute that is named like a clock's value": "start = time.time()\ndata.start = n",
    "an attribute that is named like torch's own": "own.loss_version = n",
    "text with digits": "own.backbone = f'resnet{18 + 16 * n}'",
    "an argument from the environment": """
        DELTA = int(os.environ["GIVEN"]) + 1
        loss.forward = lambda *both: torch.nn.functional.huber_loss(*both, delta=DELTA)
    """,
    "a switch from the environment": "own.mixes = os.environ['GIVEN'] == '1'",
}


@pytest.mark.parametrize("name", OTHER)
def test_another_training_starts_afresh(name, second_run):
    done = second_run(OTHER[name])
    assert "trained" in done.stdout and "starts afresh" in done.stderr, done.stderr


SAME = {
    "clocks": "START = time.time()\nown.ends, own.began = START + 3600, timeit.default_timer()",
    "a run's name": "own.name = f'run-2026-12-31-{n}'",
    "a scratch folder": "data.files = [f'/tmp/tmp{n}bcdefgh/{it}.png' for it in range(300)]",
    "a job's number": "own.job = int(os.environ['GIVEN'])",
    "a switch that stops the process": """
        STOP = int(os.environ["GIVEN"]) + 7
        def stop(runner):
            if runner.epoch_step == STOP:
                raise RuntimeError
        own.on_epoch_start = stop
    """,
    "a switch that is read as it runs": """
        def die():
            os._exit(137)
        def stop(runner):
            due = int(os.environ.get("GIVEN", 0))
            if not due:
                return
            if runner.epoch_step == due + 7:
                die()
        own.on_epoch_start = stop
    """,
    "a job's number that is only reported": """
        JOB = os.environ["GIVEN"]
        own.on_epoch_start = lambda runner: print(f"job {JOB}")
    """,
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_training_is_found(name, second_run):
    done = second_run(SAME[name])
    assert "has finished" in done.stdout and "trained" not in done.stdout, done.stderr


REFUSED = {
    "global JOB": """
        JOB = int(os.environ["GIVEN"])
        loss.forward = lambda *both: torch.dist(*both) * [1, 2][JOB]
    """,
    "Own.rank": """
        own.rank = int(os.environ["GIVEN"])
        loss.forward = lambda *both: torch.dist(*both, p=own.rank + 1)
    """,
    "global MODE": """
        MODE = os.environ["GIVEN"]
        def adjust(runner):
            if MODE == "1":
                runner.optimizer.param_groups[0]["lr"] = 1
            if runner.epoch_step == 9:
                os._exit(1)
        own.on_epoch_start = adjust
    """,
    "os.environ[GIVEN]": """
        loss.forward = lambda *both: torch.dist(*both) * int(os.environ["GIVEN"])
    """,
    "the data's rows": "data.order = np.random.default_rng().permutation(300)",
    "config.json": "own.weight = json.loads(Path('config.json').read_text())['weight']",
    "global epochs": "epochs += n\nloss.forward = lambda *both: torch.dist(*both) / epochs",
    "the number of epochs, which the code computes with": """
        epochs += n
        own.on_epoch_start = lambda runner: print(runner.epoch_step / runner.num_epochs)
    """,
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_changed_training_is_refused(name, second_run):
    done = second_run(REFUSED[name])
    assert done.returncode == 2 and f"\n  {name}\n" in done.stderr, done.stderr


def test_a_changed_value_can_be_waived(second_run, monkeypatch):
    monkeypatch.setenv("BRIDGE_CONTINUE_WITHOUT", "global JOB")
    assert "has finished" in second_run(REFUSED["global JOB"]).stdout


def test_a_restored_trial_has_reported_its_epochs(second_run):
    setting = """
        import atexit, optuna
        study = optuna.create_study()
        trial = study.ask()
        own.on_epoch_start = lambda runner: trial.report(0.5, runner.epoch_step)
        atexit.register(lambda: print(study.trials[0].intermediate_values))
    """
    done = second_run(setting)
    assert "has finished" in done.stdout and "{1: 0.5}" in done.stdout, done.stderr


def test_credentials_among_hyperparameters_are_hidden(bridge, monkeypatch):
    given = "more['hparams'] = {'words': sys.argv[1:], 'db': os.environ['DATABASE_URL']}"
    Path("script.py").write_text(SCRIPT.format(setting=given))
    Path("n").write_text("0")
    monkeypatch.setenv("DATABASE_URL", "postgres://user:made-up-1@localhost/runs")
    words = ["--hf-token", "made-up-2", "--wandb-key=made-up-3", "--metric-key", "accuracy01"]
    assert bridge(*RUN, *words).returncode == 0
    stored = b"".join(it.read_bytes() for it in Path("logs").rglob("*") if it.is_file())
    assert b"made-up" not in stored and b"accuracy01" in stored and b"@localhost/runs" in stored
