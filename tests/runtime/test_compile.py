"""`--compile`. A backend that runs the traced graphs as they are stands in for the C++ compiler."""

import json
from pathlib import Path

import pytest
import torch

from tests.each_generation import checkpoint_file

SCRIPT = """
import copy, json, sys, torch
from catalyst import dl
from torch import nn

graphs, runs, types = [], [], set()


def backend(graph, inputs):
    graphs.append(graph)

    def run(*args):
        runs.append(1)
        types.add(str(torch.is_autocast_enabled("cpu")))
        return graph(*args)

    return run


class Copier(dl.Callback):
    def on_batch_end(self, runner):
        twin = copy.deepcopy(runner.model)
        nn.init.zeros_(twin[0].weight), nn.init.zeros_(twin[0].bias)
        assert twin.eval()(torch.rand(2, 4)).std(0).max() == 0  # it does not call the original


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 3))
batches = [(torch.randn(8, 4), torch.arange(8) % 3) for _ in range(5)]
with torch.compiler.set_stance(force_backend=backend):
    dl.SupervisedRunner().train(
        model=model,
        criterion=nn.CrossEntropyLoss(),
        optimizer=torch.optim.SGD(model.parameters(), 0.1),
        loaders={"train": batches, "valid": batches[:2]},
        callbacks=[Copier(500)],
        num_epochs=2,
        logdir=sys.argv[1],
    )
torch.jit.trace(model.eval(), batches[0][0])
json.dump([len(graphs), len(runs), sorted(types)], open(f"{sys.argv[1]}.json", "w"))
"""


@pytest.mark.parametrize(
    ("generation", "precision"),
    [(19, "32"), (20, "16-mixed"), (21, "32"), (22, "32"), (22, "bf16-mixed")],
)
def test_every_batch_runs_compiled_to_the_same_checkpoint(generation, precision, command):
    Path("train.py").write_text(SCRIPT)
    options = ["--catalyst", "19.11.1" if generation == 19 else str(generation)]
    options += ["--trainer.precision", precision]
    for logdir, flags in (("eager", []), ("compiled", ["--compile"])):
        done = command("run", *options, *flags, "train.py", logdir)
        assert done.returncode == 0, done.stderr

    assert json.loads(Path("eager.json").read_text()) == [0, 0, []]
    # One graph for training and one for validation.
    assert json.loads(Path("compiled.json").read_text()) == [2, 14, [str(precision != "32")]]
    files = (torch.load(checkpoint_file(generation, "last", it)) for it in ("eager", "compiled"))
    torch.testing.assert_close(*(it.get("model_state_dict", it) for it in files), rtol=0, atol=0)
