"""SIGTERM ends the process, whatever a script does to go on."""

import sys
from pathlib import Path

import pytest

from tests.each_generation import every_generation
from tests.scenarios import ENVIRONMENT, TWO

START = """
import atexit, os, signal, time, lightning, torch, bridge
from tests.each_generation import callback, module, train
from tests.parts import training

rank = os.environ.get("RANK", "0")
notes = open(f"notes{rank}.txt", "w")
note = lambda text: notes.write(f"{text}\\n")
atexit.register(note, "atexit")
evict = lambda *_: os.kill(os.getpid(), signal.SIGTERM)

def fold(generation=22, **hooks):
    hooks = hooks or {"on_batch_end": evict}
    hooks["on_exception"] = lambda it: note(type(it.exception).__name__)
    spy = callback(generation, **hooks)
    train(generation, training(), callbacks=[spy], num_epochs=2, logdir="logs")
"""
CATCHING = 'try: {}\nexcept: note("caught")\nnote("went on")'
WAYS_TO_GO_ON = {
    "BaseException": 'try: fold()\nexcept BaseException: note("caught")',
    "finally": 'try: fold()\nfinally: note("finally"); fold(on_batch_end=note)',
    "retry": 'for _ in range(3):\n try: fold(); break\n except: note("again")',
    "exit 0": "try: fold()\nexcept SystemExit: os._exit(0)",
    "a worker's error": "try: fold(on_batch_end=lambda _: (evict(), 1 / 0))\nexcept Exception: ...",
    "at the start": CATCHING.format("fold(on_experiment_start=evict)"),
    "at the end": CATCHING.format("fold(on_experiment_end=evict)"),
}
RUN = ["-m", "bridge", "run", "--catalyst", "22.04"]


@pytest.fixture
def script(python, folder):
    def run(code, command=RUN, **how):
        Path("folds.py").write_text(START + code)
        return python.run([sys.executable, *command, "folds.py"], folder, ENVIRONMENT, **how)

    return run


def assert_ended(done, *notes, advises=True):
    assert done.returncode == 143, done.stderr
    assert Path("notes0.txt").read_text().splitlines() == [*notes, "atexit"]
    assert done.stderr.count("bridge: terminated") == 1 and "Traceback" not in done.stderr
    assert ("repeat the command with --continue" in done.stderr) == advises


@every_generation
def test_through_a_bare_except(script, generation):
    assert_ended(script(CATCHING.format(f"fold({generation})")), "Terminated")


@pytest.mark.parametrize("way", WAYS_TO_GO_ON)
def test_through_any_other_way_to_go_on(script, way):
    assert_ended(script(WAYS_TO_GO_ON[way]), "Terminated")


def test_between_trainings(script):
    assert_ended(script("fold(on_batch_end=id)\n" + CATCHING.format("evict(); time.sleep(9)")))


def test_without_the_run_command(script):
    done = script('bridge.install("22.04")\n' + CATCHING.format("fold()"), command=[])
    assert_ended(done, "Terminated", advises=False)


def test_in_a_training_inside_another(script):
    inner = 'def inner(_):\n try: fold(on_batch_end=evict)\n except: note("caught inside")\n'
    done = script(inner + CATCHING.format("fold(on_epoch_end=inner)"))
    assert_ended(done, "Terminated", "caught inside", "Terminated")


def test_a_batch_that_hangs_is_not_waited_for(script):
    hurry = "from bridge.runtime import signals\nsignals.SECONDS_OF_GRACE = 0.2\n"
    done = script(hurry + "fold(on_batch_end=lambda _: (evict(), time.sleep(100)))")
    assert done.returncode == 143 and "bridge: terminated" in done.stderr


def test_once_the_scripts_own_trainer_has_stopped(script):
    wrapped = (
        "bridge.wrap(module(22).SupervisedRunner(), **training(), "
        "callbacks=[callback(22, on_batch_end=evict)])"
    )
    fit = f"lightning.Trainer(max_epochs=2).fit({wrapped})"
    done = script(f'try: {fit}\nexcept: time.sleep(9)\nnote("went on")')
    assert_ended(done, advises=False)


def test_a_pipeline_ends_its_batchers_first(script):
    code = """
from bridge.stepwise import BasicPipeline, BasicTrainer

class Pipeline(BasicPipeline):
    def __init__(self): self.name = "sum"
    def train_step(self): evict(); return {"loss": 1.0}
    def terminate(self): note("batchers")
"""
    done = script(code + CATCHING.format('BasicTrainer(Pipeline(), "run", 9, 1).train()'))
    assert_ended(done, "batchers", advises=False)


def test_a_script_with_a_handler_of_its_own_decides(script):
    handler = 'signal.signal(signal.SIGTERM, lambda *_: note("own"))\n'
    done = script(handler + 'try: fold()\nfinally: note("finally")')
    assert_ended(done, "own", "Terminated", "finally")


@pytest.mark.parametrize("targets", ["0", "1", "01"])
@pytest.mark.parametrize("is_training", [True, False])
def test_on_two_ranks(script, targets, is_training):
    code = f"left = [1] * (rank in {targets!r})\nonce = lambda *_: left and evict(left.pop())\n"
    between = "fold(on_batch_end=id); torch.distributed.barrier(); once(); time.sleep(9)"
    deed = "fold(on_batch_end=once)" if is_training else between
    done = script(code + CATCHING.format(deed), [*RUN, *TWO], warm_child=True)
    heard = ["Terminated"] * is_training
    assert_ended(done, *heard)
    assert Path("notes1.txt").read_text().splitlines() == [*heard, "atexit"]
