"""Runners as projects' unit tests make them, with only what the release's callbacks read.

Nothing here imports bridge, so real Catalyst can run on them too.
"""

from types import SimpleNamespace

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# The predicted classes are 0, 1, 2, 0, 1, 2, of which the first four are right.
LOGITS = torch.tensor(
    [[2.0, 1, -1], [-1, 3, 0.5], [0.2, -2, 1], [4, -1, 0.1], [-3, 0.7, 0.3], [-0.5, 1.5, 2.5]]
)
LABELS = torch.tensor([0, 1, 2, 0, 2, 1])
MARKS = torch.nn.functional.one_hot(LABELS).float()
OUTPUT = {"logits": LOGITS, "decisions": (LOGITS > 0).long(), "maps": LOGITS[..., None, None]}
INPUT = {
    "targets": LABELS,
    "marks": MARKS,
    "masks": MARKS[..., None, None],
    "pixels": LABELS[:, None, None],
    "is_query": torch.tensor([1, 1, 1, 0, 0, 0]).bool(),
    "camera": torch.arange(6),
}


def stand_in(release):
    """A runner, and the dicts in which its batch values and its loader values will be."""
    numbers = tuple(map(int, release.split(".")))
    of_batch, of_loader = {}, {}
    if numbers < (20, 3):

        def add_batch_value(name=None, value=None, metrics_dict=None):
            of_batch.update(metrics_dict or {name: value})

        manager = SimpleNamespace(
            add_batch_value=add_batch_value, epoch_values={"valid": of_loader}
        )
        fields = {"input": INPUT, "output": OUTPUT, "loader_name": "valid"}
        fields["metrics" if numbers < (20, 1, 3) else "metric_manager"] = manager
        return SimpleNamespace(**fields), of_batch, of_loader
    fields = {"batch_metrics": of_batch, "loader_metrics": of_loader}
    if numbers < (20, 4, 2):
        fields |= {"batch_in": INPUT, "batch_out": OUTPUT, "loader_name": "valid"}
    elif numbers < (21,):
        fields |= {"input": INPUT, "output": OUTPUT}
        fields["loader_name" if numbers < (20, 11) else "loader_key"] = "valid"
    else:
        fields |= {"batch": INPUT | OUTPUT, "loader_batch_len": 1, "loader_sample_len": 6}
        fields |= {"batch_size": 6, "criterion": torch.nn.CrossEntropyLoss()}
        if numbers < (21, 8):
            engine = {"sync_tensor": lambda tensor, mode: tensor}
            fields["device"] = "cpu"
        elif numbers < (22,):
            engine = {"sync_metrics": dict}
        else:
            engine = {"mean_reduce_ddp_metrics": dict, "use_fp16": False}
        fields["engine"] = SimpleNamespace(**engine)
    return SimpleNamespace(**fields), of_batch, of_loader


def start_loader(callback, runner):
    for event in ("on_experiment_start", "on_stage_start", "on_loader_start"):
        if hasattr(callback, event):
            getattr(callback, event)(runner)


def run_loader(callback, release):
    """The batch values and the loader values of a loader with one batch."""
    runner, of_batch, of_loader = stand_in(release)
    start_loader(callback, runner)
    callback.on_batch_end(runner)
    callback.on_loader_end(runner)
    return of_batch, of_loader


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


class CountingReads(TorchFunctionMode):
    """Counts the calls that would wait for a GPU, if the tensors made outside were on one."""

    READS = ("item", "tolist", "numpy", "equal", "__float__", "__int__", "__bool__", "__index__")
    count = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, inputs = getattr(func, "__name__", ""), tensors_in(args)
        on_host = all(hasattr(tensor, "on_host") for tensor in inputs)
        result = func(*args, **(kwargs or {}))
        moves = name == "cpu" or (name == "to" and any(arg == "cpu" for arg in args[1:]))
        self.count += not on_host and (moves or name in self.READS)
        if moves:
            result = result.clone()
        for tensor in tensors_in(result) if moves or (inputs and on_host) else ():
            tensor.on_host = True
        return result


def reads_of_a_batch(callback, release):
    runner, *_ = stand_in(release)
    start_loader(callback, runner)
    with CountingReads() as reads:
        callback.on_batch_end(runner)
    return reads.count
