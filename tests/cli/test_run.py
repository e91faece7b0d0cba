from pathlib import Path

import pytest

SHOW = "import sys, catalyst, sibling\nprint(__name__, sys.argv[1:], catalyst.__version__)"


def test_a_script_runs_as_python_would_run_it(command):
    Path("tools").mkdir()
    Path("tools/sibling.py").touch()
    Path("tools/show.py").write_text(SHOW)
    done = command("run", "--catalyst", "22.4", "tools/show.py", "--catalyst", "x", "-h")
    assert done.stdout == "__main__ ['--catalyst', 'x', '-h'] 22.04\n"


def test_a_module_runs_as_python_would_run_it(command):
    Path("sibling.py").touch()
    Path("show.py").write_text(SHOW)
    done = command("run", "--catalyst=19.11.1", "-m", "show", "-m", "a")
    assert done.stdout == "__main__ ['-m', 'a'] 19.11.1\n"


def test_a_scripts_exit_status_is_kept(command):
    Path("leave.py").write_text("raise SystemExit(7)")
    assert command("run", "--catalyst", "22", "leave.py").returncode == 7


@pytest.mark.parametrize("target", [["gone.py"], ["-m", "gone"], ["-m", "json.gone"]])
def test_a_missing_target_exits_2(command, target):
    done = command("run", "--catalyst", "22", *target)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)


def test_trainer_options_reach_a_script_and_notices_pass_its_filters(command):
    Path("train.py").write_text("""
import warnings, torch
from catalyst import dl
warnings.simplefilter("ignore")
class Runner(dl.Runner):
    def handle_batch(self, batch): ...
runner = Runner()
runner.train(model=torch.nn.Identity(), loaders={"train": [[[1]]]}, num_epochs=5, fp16=True)
print("epochs", runner.epoch_step)
""")
    done = command("run", "--catalyst", "22", "--trainer.max_epochs", "2", "train.py")
    assert done.stdout.endswith("epochs 2\n")
    assert "bridge: warning: mixed precision is ignored" in done.stderr
