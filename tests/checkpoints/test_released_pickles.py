"""Pickles that a released bridge wrote still open. `names.txt` lists what they can name."""

import io
import pickle
from pathlib import Path

import pytest
import torch

from tests.each_generation import every_generation, train, valid_metrics
from tests.parts import make_loaders, training

RELEASED = Path(__file__).with_name("released")


def test_every_released_name_is_found():
    unpickler, missing = pickle.Unpickler(io.BytesIO()), []
    for module, *names in map(str.split, (RELEASED / "names.txt").read_text().splitlines()):
        for name in names:
            try:
                unpickler.find_class(module, name)
            except (ImportError, AttributeError):
                missing.append(f"{module}.{name}")
    assert missing == []


def test_a_name_that_never_was_is_missing():
    with pytest.raises(AttributeError, match="Nothing"):
        pickle.Unpickler(io.BytesIO()).find_class("bridge.faces.v19.nowhere", "Nothing")


@every_generation
@pytest.mark.usefixtures("folder")
def test_pickled_parts_work_as_they_did(generation):
    stored = torch.load(RELEASED / "objects.pth", weights_only=False)
    model, output, (criterion, accuracy) = stored[generation].values()
    torch.testing.assert_close(model(stored["features"]), output)
    assert criterion(torch.tensor([0.5]), torch.zeros(1)).item() == pytest.approx(0.125)
    runner = train(generation, training(model=model), callbacks=[accuracy], num_epochs=1)
    features, labels = make_loaders()["valid"].dataset.tensors
    hits = (model.eval()(features).argmax(1) == labels).float()
    # 19.x gives percent, and the unweighted mean of the two batches.
    expected = 50 * (hits[:8].mean() + hits[8:].mean()) if generation == 19 else hits.mean()
    assert valid_metrics(generation, runner)["accuracy01"] == pytest.approx(expected.item())
