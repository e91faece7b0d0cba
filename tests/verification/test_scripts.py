"""What scripts and notebooks do around their trainings."""

import json
from pathlib import Path

import pytest

from tests.verification.migrations import assert_same, compared, first_difference
from tests.verification.scripts import FIT, PORT, SCRIPT, TRAIN, write_scripts

KEEPS_BEST = """
settings |= dict(
    valid_loader="valid", valid_metric="loss", minimize_valid_metric=True, load_best_on_end=True
)
"""
SAVES_BEST = 'settings["callbacks"] = [best := ModelCheckpoint(monitor="val_loss")]\n'
LOADS_BEST = 'module.load_state_dict(torch.load(best.best_model_path)["state_dict"])\n'


def test_the_earlier_name_of_lightning_is_judged_too(verify_scripts):
    port = PORT.replace("import lightning", "import pytorch_lightning").replace(
        "lightning.pytorch", "pytorch_lightning"
    )
    leaves = "import sys\nif __name__ == '__main__':\n    sys.exit(int(sys.argv[1]))\n"

    done = verify_scripts(SCRIPT + TRAIN + leaves, port + SAVES_BEST + FIT + leaves, "--", "0")

    assert_same(done)
    assert compared(done)["1", "validation metrics"] == 3
    assert "note: `pytorch_lightning` ran as `lightning.pytorch`" in done.stdout


@pytest.mark.parametrize(
    ("use", "verb"), [("model(features)", "predicts with"), ("model.state_dict()", "saves")]
)
def test_a_port_that_goes_on_with_the_last_epoch_fails(verify_scripts, use, verb):
    done = verify_scripts(SCRIPT + KEEPS_BEST + TRAIN + use, PORT + SAVES_BEST + FIT + use)

    where, *epochs = first_difference(done)
    assert where.endswith(f"weights that the script {verb}")
    assert epochs[0] != epochs[1]


EVALUATES = """
loss = [dl.CriterionCallback("logits", "targets", "loss")]
runner.criterion = runner.get_criterion = lambda: criterion
runner.evaluate_loader(valid, loss)
runner.evaluate_loader(DataLoader(rows, 48), loss)
list(runner.predict_loader(loader=valid))
"""


@pytest.mark.parametrize("rows", ["rows", "TensorDataset(*rows[:40])"])
def test_evaluations_need_not_pair_up_but_must_agree(verify_scripts, rows):
    port = PORT.replace("val_loss", "valid/loss") + SAVES_BEST.replace("val_loss", "valid/loss")
    validates = f"trainer.validate(module, DataLoader({rows}, 8))"

    done = verify_scripts(
        SCRIPT + KEEPS_BEST + TRAIN + EVALUATES, port + FIT + LOADS_BEST + validates
    )

    if rows == "rows":
        assert_same(done)
        assert compared(done)["afterwards", "evaluations"] == 1
    else:
        assert first_difference(done)[0] == "afterwards: metric `valid/loss` of an evaluation"


def test_a_script_that_asserts_on_its_result_runs_in_full(verify_scripts):
    """Its second training is beyond the reach of a rehearsal."""
    check = "assert optimizer.steps == 6 * 6, 'too few steps'\n"
    count = "optimizer.steps = 0\noptimizer.register_step_post_hook(lambda own, *_: "
    count += "setattr(own, 'steps', own.steps + 1))\n"

    done = verify_scripts(SCRIPT + count + TRAIN + check + TRAIN, PORT + count + FIT + check + FIT)

    assert_same(done)
    assert compared(done)["2", "loss"] == 6 * 6
    assert ("1", "last epoch") in compared(done) and ("2", "last epoch") not in compared(done)
    assert "both ran in full, since after a short run the legacy project failed" in done.stdout
    assert "did not get through training 2" in done.stdout and "too few steps" in done.stdout


def test_a_port_that_fails_after_its_training_does_not_pass(verify_scripts):
    done = verify_scripts(SCRIPT + TRAIN, PORT + FIT + "1 / 0")

    assert done.returncode == 1
    assert "the migrated project failed" in done.stderr and "ZeroDivisionError" in done.stderr


def test_an_earlier_run_hides_no_training_and_an_unreached_one_is_named(verify_scripts):
    Path("logs/checkpoints").mkdir(parents=True)
    Path("logs/checkpoints/model.storage.json").write_text("{}")
    script = f"{SCRIPT}import os\nif not os.path.exists('logs'):\n    {TRAIN}else:\n    {TRAIN}"

    done = verify_scripts(script, PORT + FIT)

    assert_same(done)
    assert "did not reach it: `runner.train` in line 14" in done.stdout
    assert "without its earlier logs: logs\n" in done.stdout


def test_an_earlier_run_that_the_script_reads_is_put_back(verify_scripts):
    Path("first/checkpoints").mkdir(parents=True)
    Path("first/checkpoints/model.storage.json").write_text("{}")
    reads = "open('first/checkpoints/model.storage.json')\n"

    assert_same(verify_scripts(SCRIPT + reads + TRAIN, PORT + FIT))


def notebook(*cells):
    code = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "1 / 0"}, *code]})


def test_a_notebook_runs_without_its_magics(command):
    setup = (
        "!pip install \\\n  catalyst==22.4\n%matplotlib inline\nfiles = !ls\ntext = '''\n!a\n'''"
    )
    timed = f"assert text.strip() == '!a'\n%time {TRAIN}display(model)"
    cells = notebook(setup, "%%bash\nexit 1", SCRIPT, timed), notebook(PORT, f"%%time\n{FIT}")
    write_scripts(*cells, name="train.ipynb")

    done = command("verify", "train.ipynb", "--against", "../new", "--traces", "../traces")

    assert_same(done)
    assert "legacy notebook: !pip install catalyst==22.4; %matplotlib inline; files" in done.stdout
    assert sorted(path.name for path in Path().iterdir()) == ["parts.py", "train.ipynb"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train.py", "--against is not given"),
        ("absent.py --against ../new", "absent.py: there is no such file"),
        ("train.py --against ..", "`..` has no train.py"),
        ("train.py --against .", "is the script itself"),
        ("train.py --against ../new --epochs 2", "the script's own follow `--`"),
        ("bad.ipynb --against ../new", "bad.ipynb:cell 3:2: this is not valid Python"),
    ],
)
def test_a_wrong_call_exits_2(command, words, message):
    write_scripts("", "")
    write_scripts(*[notebook("", "a = 1\nb = = 2")] * 2, name="bad.ipynb")

    done = command("verify", *words.split())

    assert done.returncode == 2
    assert message in done.stderr and "Traceback" not in done.stderr
