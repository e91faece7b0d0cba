"""What a run holds on to does not grow with its length. Objects are counted, since RSS is noisy."""

import json
from pathlib import Path

import pytest

from tests.continuing import runs

SCRIPT = """
import gc, json, sys, tracemalloc, torch
from catalyst import dl

generation, steps, epochs = map(int, sys.argv[1:])
batch = torch.randn(4, 4), torch.arange(4) % 3
model, marks = torch.nn.Linear(4, 3), []


class Scale(dl.Callback):
    ends = 0

    def on_epoch_end(self, _):
        self.ends += 1
        if self.ends in (2, epochs):
            gc.collect()
            tensors = sum(type(it) is torch.Tensor for it in gc.get_objects())
            marks.append([tracemalloc.get_traced_memory()[0], tensors])
            tracemalloc.start()


keys = {"input_key": "logits", "target_key": "targets"} if generation > 20 else {}
dl.SupervisedRunner().train(
    model=model,
    criterion=torch.nn.CrossEntropyLoss(),
    optimizer=torch.optim.Adam(model.parameters()),
    loaders={"train": [batch] * steps, "valid": [batch]},
    callbacks=[dl.AccuracyCallback(**keys), Scale(500)],
    num_epochs=epochs,
    logdir="logs",
)
json.dump(marks, open("marks.json", "w"))
"""


@pytest.mark.parametrize("release", runs.RELEASES)
def test_memory_stays_flat_over_ten_times_the_epochs(release, bridge):
    steps, epochs = 50, 20
    Path("script.py").write_text(SCRIPT)
    done = bridge("run", "--catalyst", release, "script.py", release[:2], str(steps), str(epochs))
    assert done.returncode == 0, done.stderr

    (_, tensors_at_first), (grown, tensors_at_last) = json.loads(Path("marks.json").read_text())
    assert tensors_at_last == tensors_at_first
    # Catalyst keeps the metrics of each epoch. Keeping those of each step would pass this bound.
    assert grown < 300_000, f"{grown} bytes more"
