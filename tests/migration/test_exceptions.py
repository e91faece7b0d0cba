"""The user's `on_exception` is still called, and one that forgives keeps its project on bridge."""

import sys
from pathlib import Path

import pytest

from tests.migration.test_differences import own_callback
from tests.migration.test_differences import write as write_config
from tests.migration.test_scripts import PARTS, script, write  # noqa: F401

FAILING = """\
class Fails(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.Metric)

    def on_batch_end(self, state):
        if args.mixup:
            raise ValueError("no luck")

    def on_exception(self, state):
        print("heard", repr(state.exception), state.loader_name)
        MORE


model = network()
dl.SupervisedRunner().train(
    model=model, criterion=nn.CrossEntropyLoss(), loaders=loaders, logdir="logs",
    optimizer=torch.optim.SGD(model.parameters(), lr=0.3), callbacks=[Fails()],
)
"""
CATCHING_RUNNER = """
    def on_exception(self, runner):
        print("the runner heard", repr(self.exception))
"""


@pytest.mark.parametrize("release", ["19.11.6", "20.12"])
def test_a_scripts_callback_hears_of_a_failure(release, script, python, folder):  # noqa: F811
    write(PARTS + FAILING.replace("MORE", ""), release)
    assert "free of bridge" in script("migrate", "--unchecked")
    done = python.run([sys.executable, "train.py", "--mixup"], folder / "new")
    assert done.stdout.count("heard ValueError('no luck') train") == 1
    assert done.returncode == 1 and done.stderr.endswith("ValueError: no luck\n")


def test_a_callback_that_forgives_stays_on_bridge(script):  # noqa: F811
    write(PARTS + FAILING.replace("MORE", "state.need_exception_reraise = False"), "20.12")
    assert "`need_exception_reraise`" in script("migrate", "--unchecked")


def test_a_configs_runner_hears_last_and_must_raise_again(migrate, main):
    failing = ("on_epoch_end", "raise ValueError('no luck')")
    words = write_config(**own_callback(failing, ("on_exception", "print('the callback heard')")))
    file, ending = Path("src/__init__.py"), "\n\nREGISTRY.add(Net"
    code = file.read_text()
    file.write_text(code.replace(ending, CATCHING_RUNNER + ending))
    assert "may not raise it again" in migrate(words, out="hosted").stdout

    file.write_text(
        code.replace(ending, f"{CATCHING_RUNNER}        raise self.exception\n{ending}")
    )
    assert "free of bridge" in migrate(words).stdout
    done = main("fit", "--config", "config.yaml")
    assert "the callback heard\nthe runner heard ValueError('no luck')\n" in done.stdout
    assert done.returncode == 1 and "During handling" not in done.stderr
