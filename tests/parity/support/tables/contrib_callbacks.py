"""Short runs with the callbacks that prune, export or update a model."""

from pathlib import Path

import probe
import torch
from catalyst import callbacks, dl
from torch import nn
from torch.utils.data import DataLoader

from tables.contrib_release import RELEASE

FEATURES, LABELS = probe.digits(0, 48).tensors


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.norm, self.head = nn.Linear(64, 8), nn.BatchNorm1d(8), nn.Linear(8, 10)

    def forward(self, features):
        return self.head(self.embed(features))

    def embed(self, features):
        return self.norm(self.body(features)).relu()


def loader(labels=LABELS):
    samples = [{"features": x, "targets": y} for x, y in zip(FEATURES, labels, strict=True)]
    return DataLoader(samples, batch_size=16)


def train(label, *chosen):
    """The validation labels are wrong, so the best epoch is not the last."""
    torch.manual_seed(0)
    model = Net()
    dl.SupervisedRunner().train(
        model=model,
        criterion=nn.CrossEntropyLoss(),
        optimizer=torch.optim.SGD(model.parameters(), lr=0.3),
        loaders={"train": loader(), "valid": loader((LABELS + 1) % 10)},
        callbacks=list(chosen),
        logdir=label,
        num_epochs=3,
    )
    zeros = {key: int((it == 0).sum()) for key, it in model.state_dict().items()}
    probe.record(label, [list(zeros), zeros, probe.fingerprint(model), model.training])


def record_trace(path):
    traced = torch.jit.load(str(path))
    probe.record(str(path), [list(traced.state_dict()), traced(FEATURES[:2])])


def record_quantized(weights):
    model = torch.ao.quantization.quantize_dynamic(Net().eval())
    model.load_state_dict(weights)
    probe.record("quantized", [list(weights), model.head.weight().q_scale(), model.head.bias()])


def pruning():
    train("once", callbacks.PruningCallback("l1_unstructured", amount=0.4))
    each_epoch = {"prune_on_epoch_end": True, "keys_to_prune": ["weight", "bias"]}
    train("each epoch", callbacks.PruningCallback("random_unstructured", amount=0.2, **each_epoch))
    rows = {"dim": 0, "l_norm": 2, "layers_to_prune": ["body"]}
    masked = {"remove_reparametrization_on_stage_end": False}
    train("rows", callbacks.PruningCallback("ln_structured", amount=3, **rows, **masked))


class Mirror(nn.Module):
    def forward(self, features):
        return features.flip(1) + 0.1 * torch.randn_like(features)


def tools_of_20():
    from catalyst.contrib.callbacks.kornia_transform import BatchTransformCallback

    again = {"prune_on_epoch_end": True, "reinitialize_after_pruning": True}
    train("reset", callbacks.PruningCallback("l1_unstructured", **again))
    train("mirrored", BatchTransformCallback([Mirror(), nn.Tanh()], input_key="features"))
    train("best", callbacks.TracingCallback())
    each = {"mode": "last", "do_once": False, "method_name": "embed", "requires_grad": True}
    train("last", callbacks.TracingCallback(**each))
    train("highest", callbacks.TracingCallback(minimize=False, do_once=False, out_dir="traces"))
    for path in sorted(Path().rglob("traced*")):
        record_trace(path)
    train("small", callbacks.DynamicQuantizationCallback())
    train("smaller", callbacks.DynamicQuantizationCallback(do_once=False))
    for folder in ("small", "smaller"):
        record_quantized(torch.load(f"{folder}/quantized/best_quantized.pth"))


def tools_of_21():
    train("traced", callbacks.TracingCallback("features", "traced", method_name="embed"))
    record_trace("traced/traced_model.pth")
    train("small", callbacks.QuantizationCallback(logdir="small"))
    record_quantized(torch.load("small/quantized.pth")["model_state_dict"])


class Student(dl.Runner):
    def handle_batch(self, batch):
        online, target = (self.model[key](batch["features"]) for key in ("online", "target"))
        loss = nn.functional.cross_entropy(online + target.detach(), batch["targets"])
        self.batch_metrics["loss"] = loss


def soft_updates():
    for scope in ("on_batch_start", "on_batch_end", "on_epoch_start", "on_epoch_end"):
        for order in (("train", "valid"), ("valid", "train")):
            torch.manual_seed(0)
            models = nn.ModuleDict({"online": Net(), "target": Net()})
            backward = [dl.BackwardCallback("loss")] if RELEASE >= (22,) else []
            Student().train(
                model=models,
                optimizer=torch.optim.SGD(models["online"].parameters(), lr=0.3),
                loaders={name: loader() for name in order},
                callbacks=[
                    callbacks.SoftUpdateCallaback("target", "online", 0.3, scope),
                    *backward,
                    dl.OptimizerCallback("loss"),
                ],
                num_epochs=2,
            )
            probe.record(f"{scope} {order}", probe.fingerprint(models))


SECTIONS = {20: [pruning, tools_of_20], 21: [pruning, tools_of_21, soft_updates]}
for section in SECTIONS.get(RELEASE[0], [soft_updates]):
    section()
