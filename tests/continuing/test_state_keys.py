"""Built-in parts store their state under declared keys, whatever their attributes are called."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import torch

import bridge as package
from tests.continuing import runs
from tests.each_generation import every_generation, module, train
from tests.parts import training, worsening_loaders

RENAMED = re.compile(r"\b(_accumulation_counter|_epochs_done|_was_stopped|_storage|_columns)\b")


@pytest.fixture(scope="module")
def renamed(tmp_path_factory):
    """A folder with a bridge in which some private attributes have other names."""
    folder = tmp_path_factory.mktemp("renamed")
    shutil.copytree(Path(package.__file__).parent, folder / "bridge")
    for path in folder.rglob("*.py"):
        if RENAMED.search(text := path.read_text()):
            path.write_text(RENAMED.sub(r"\1_anew", text))
    return folder


@pytest.mark.parametrize("release", runs.RELEASES)
def test_a_state_goes_on_after_attributes_are_renamed(
    release, renamed, bridge, python, undisturbed
):
    words = ["fit", *runs.write(release)]
    bridge(*words, stop=f"state:{2 if release == '22.04' else 5}:SIGKILL")
    Path("where.py").write_text("import bridge; print(bridge.__file__)")
    env = os.environ | {"PYTHONPATH": str(renamed)}
    assert str(renamed) in python.run([sys.executable, "where.py"], Path.cwd(), env).stdout

    done = python.run([sys.executable, "-m", "bridge", *words, "--continue"], Path.cwd(), env)

    assert done.returncode == 0 and "continues after epoch" in done.stdout, done.stderr
    runs.assert_same(runs.outcome("logs"), runs.outcome(undisturbed(release)))


@pytest.mark.parametrize("release", runs.RELEASES)
def test_no_private_attribute_is_stored_by_its_name(release, undisturbed):
    references = {"_host", "_CheckpointCallback__engine"}  # to this process's Trainer
    defaults = {"_metrics", "_csv", "_tensorboard", "_checkpoint", "_optimizer"}  # Catalyst's keys
    stored = set()
    for path in undisturbed(release).glob("continue/*.ckpt"):
        (record,) = torch.load(path)["bridge"]["ranks"]
        for place, _, how, *parts in record["changes"]:
            if not place.startswith(("model", "optimizer", "scheduler", "loaders")):  # torch's
                stored.update(place.split("/"))
                stored.update(key for key, _ in (parts[0] if how == "entries" else ()))
    assert "state accumulation_counter" in stored
    assert not {it for it in stored if re.fullmatch(r"_\w+[^_]", str(it))} - references - defaults


@every_generation
def test_early_stoppings_state_dict_carries_its_count(generation, folder):
    """The first of the three epochs is the best."""
    watch = {"loader_key": "valid", "metric_key": "loss", "minimize": True}
    first, second = (
        module(generation).EarlyStoppingCallback(4, **(watch if generation > 20 else {}))
        for _ in range(2)
    )
    train(generation, training(loaders=worsening_loaders()), callbacks=[first], num_epochs=3)
    second.load_state_dict(first.state_dict())
    counter = "num_no_improvement_epochs" if generation > 20 else "num_bad_epochs"
    assert getattr(second, counter) == (3 if generation == 19 else 2)  # 19.x counts the first
    assert second.best_score == first.best_score is not None
