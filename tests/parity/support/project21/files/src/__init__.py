import probe
from catalyst import dl
from catalyst.registry import Registry
from torch import nn
from torch.utils.data import TensorDataset


@Registry
class Net(nn.Sequential):
    def __init__(self, sizes, note=None):
        probe.record("a nested target arrives as", type(note).__name__)
        inputs, outputs = sizes
        super().__init__(nn.Linear(inputs, outputs), nn.Tanh(), nn.Dropout(0.1))


@Registry
class Digits(TensorDataset):
    def __init__(self, start, stop):
        super().__init__(*probe.digits(start, stop).tensors)


@Registry
class NestedRunner(dl.SupervisedConfigRunner):
    def forward(self, batch):
        return {"logits": 3 * self.model["head"](self.model["body"](batch["features"]))}

    def on_stage_end(self, runner):
        weights = {name: probe.fingerprint(self.model[name]) for name in ("body", "head")}
        probe.record(self.stage_key, [type(self.model).__name__, self.global_epoch_step, weights])
        super().on_stage_end(runner)


@Registry
class EarlyRunner(NestedRunner):
    def get_datasets(self, stage, split):
        return {"train": Digits(0, split), "valid": Digits(split, split + 70)}
