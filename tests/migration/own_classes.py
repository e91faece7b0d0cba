"""Classes as Catalyst's users wrote them, in scripts of each generation."""

DATA = """\
import numpy as np
import torch
from catalyst import dl
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
x = torch.randn(44, 4)
rows = TensorDataset(x, x[:, :3].argmax(1))
loaders = {"train": DataLoader(rows, 8, shuffle=True), "valid": DataLoader(rows, 8)}
model = nn.Sequential(nn.Linear(4, 6), nn.Dropout(0.2), nn.Linear(6, 3))
optimizer = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.5)

"""

KAGGLE_19 = '''
from catalyst.dl.callbacks import CriterionCallback, OptimizerCallback


class Hits(dl.Callback):
    def __init__(self, prefix="hits", output_key="logits"):
        super().__init__(dl.CallbackOrder.Metric)
        self.prefix, self.output_key = prefix, output_key

    def clear(self):
        self.right = 0
        self.targets = []

    def on_loader_start(self, state):
        self.clear()

    def on_batch_end(self, state):
        output = state.output[self.output_key].detach().cpu().numpy()
        targets = state.input["targets"].numpy()
        self.right += (output.argmax(1) == targets).sum()
        self.targets.extend(targets)

    def on_loader_end(self, state):
        if state.loader_name != "valid":
            return  # only validation counts
        for label in range(2):
            share = np.mean(np.array(self.targets) == label)
            state.metrics.epoch_values[state.loader_name][f"share_{label}"] = share
        state.metrics.epoch_values[state.loader_name][self.prefix] = self.right / len(self.targets)


class Mixup(CriterionCallback):
    """Mixes the features, and the loss."""

    def __init__(self, alpha=1.0, **kwargs):
        super().__init__(**kwargs)
        self.alpha = alpha

    def on_loader_start(self, state):
        self.is_needed = state.loader_name.startswith("train")

    def on_batch_start(self, state):
        if not self.is_needed:
            return
        self.lam = np.random.beta(self.alpha, self.alpha)
        self.index = torch.randperm(len(state.input["features"]))
        features = state.input["features"]
        state.input["features"] = self.lam * features + (1 - self.lam) * features[self.index]

    def _compute_loss(self, state, criterion):
        if not self.is_needed:
            return super()._compute_loss(state, criterion)
        logits, y = state.output[self.output_key], state.input[self.input_key]
        return self.lam * criterion(logits, y) + (1 - self.lam) * criterion(logits, y[self.index])


class Margin(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.Metric)

    def on_batch_end(self, state):
        state.metrics.add_batch_value(name="margin", value=state.output["logits"].std())


class History(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.Other)
        self.rows = []

    def on_epoch_end(self, state):
        self.rows.append([state.epoch_log, state.metrics.epoch_values["train"]["loss"]])
        print(f"epoch {state.stage_epoch_log}: {state.metrics.valid_values['hits']:.3f}")


history = History()
runner = dl.SupervisedRunner()
runner.train(
    model, nn.CrossEntropyLoss(), optimizer, loaders, "logs",
    [Mixup(0.4, multiplier=2.0), OptimizerCallback(), Hits(), Margin(), history],
    num_epochs=3, main_metric="hits", minimize_metric=False,
)
np.save("history.npy", history.rows)
'''

README_20 = """
class CustomRunner(dl.Runner):
    def predict_batch(self, batch):
        return self.model(batch[0].to(self.device))

    def _handle_batch(self, batch):
        # model train/valid step
        x, y = batch
        y_hat = self.model(x)
        loss = F.cross_entropy(y_hat, y)
        self.batch_metrics = {"loss": loss, "spread": y_hat.std()}

        if self.is_train_loader:
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()


runner = CustomRunner()
runner.train(model=model, optimizer=optimizer, loaders=loaders, logdir="logs", num_epochs=3,
             load_best_on_end=True)
torch.save(list(runner.predict_loader(loader=loaders["valid"])), "logits.pt")
"""

BY_HAND_21 = """
from catalyst import metrics


class Accumulating(dl.Runner):
    def __init__(self, every):
        super().__init__()
        self.every, self.seen = every, 0

    def on_loader_start(self, runner):
        super().on_loader_start(runner)
        self.meters = {key: metrics.AdditiveMetric(compute_on_call=False) for key in ["loss"]}

    def handle_batch(self, batch):
        x, y = batch
        logits = self.model(x)
        loss = F.cross_entropy(logits, y)
        self.batch = {"logits": logits, "targets": y}
        self.batch_metrics.update({"loss": loss})
        for key in ["loss"]:
            self.meters[key].update(self.batch_metrics[key].item(), self.batch_size)
        if self.is_train_loader:
            (loss / self.every).backward()
            self.seen += 1
            if self.seen % self.every == 0:
                nn.utils.clip_grad_norm_(self.model.parameters(), 0.2)
                self.optimizer.step()
                self.optimizer.zero_grad()

    def on_loader_end(self, runner):
        for key in ["loss"]:
            self.loader_metrics[key] = self.meters[key].compute()[0]
        super().on_loader_end(runner)


runner = Accumulating(4)
runner.train(model=model, optimizer=optimizer, loaders=loaders, logdir="logs", num_epochs=3,
             callbacks=[dl.AccuracyCallback("logits", "targets")],
             valid_loader="valid", valid_metric="loss", minimize_valid_metric=True)
"""

NEAR_MISSES_22 = """
shared = {"noise": 0.0}


class Counts(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.Metric)

    def on_loader_start(self, runner):
        self.count = 0

    def on_batch_end(self, runner):
        self.count += len(runner.batch["targets"])

    def on_loader_end(self, runner):
        runner.loader_metrics["rows"] = self.count


class Smoothed(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.Metric)

    def on_loader_start(self, runner):
        self.mean = 0

    def on_batch_end(self, runner):
        self.mean = 0.9 * self.mean + 0.1 * runner.batch["logits"].mean().item()

    def on_loader_end(self, runner):
        runner.loader_metrics["smoothed"] = self.mean


class Best(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.Metric)
        self.best = 0

    def on_loader_start(self, runner):
        self.peaks = []

    def on_batch_end(self, runner):
        self.peaks.append(runner.batch["logits"].max().item())

    def on_loader_end(self, runner):
        self.best = max(self.best, *self.peaks)
        runner.loader_metrics["peak"] = self.best


class Peaks(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.Metric)
        self.history = []

    def on_loader_start(self, runner):
        self.rows = 0

    def on_batch_end(self, runner):
        self.rows += len(runner.batch["targets"])

    def on_loader_end(self, runner):
        earlier = self.history
        earlier.append(self.rows)
        runner.loader_metrics["all_rows"] = sum(earlier)


class Masks(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.Internal)

    def on_loader_start(self, runner):
        self.masked = 0

    def on_batch_end(self, runner):
        logits = runner.batch["logits"]
        self.masked += int((logits < 0).sum())
        logits[logits < 0] = 0

    def on_loader_end(self, runner):
        runner.loader_metrics["masked"] = self.masked


class Slows(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.External)

    def on_epoch_end(self, runner):
        optimizer.param_groups[0]["lr"] *= 0.5


class Anneals(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.External)

    def on_epoch_start(self, runner):
        shared["noise"] = 0.1 * runner.epoch_step


class Shrinks(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.External)

    def on_batch_end(self, runner):
        runner.model[0].weight.data.mul_(0.99)


class Noise(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.Internal)

    def on_batch_start(self, runner):
        features = runner.batch["features"]
        runner.batch["features"] = features + shared["noise"] * torch.randn_like(features)


dl.SupervisedRunner().train(
    model=model, criterion=nn.CrossEntropyLoss(), optimizer=optimizer, loaders=loaders,
    callbacks=[Counts(), Smoothed(), Best(), Peaks(), Masks(), Slows(), Anneals(), Shrinks(),
               Noise()],
    num_epochs=3, logdir="logs",
)
"""

TWO_MODELS_20 = """
class Pair(dl.Runner):
    def _handle_batch(self, batch):
        x, y = batch
        loss = F.cross_entropy(self.model["a"](x) + self.model["b"](x), y)
        self.batch_metrics = {"loss": loss}
        if self.is_train_loader:
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()


models = {"a": model, "b": nn.Linear(4, 3)}
optimizer = torch.optim.SGD(nn.ModuleDict(models).parameters(), lr=0.3)
Pair().train(model=models, optimizer=optimizer, loaders=loaders, logdir="logs", num_epochs=2)
torch.save(torch.load("logs/checkpoints/best.pth")["model_b_state_dict"], "b.pt")
"""

BY_POSITION_19 = """
from catalyst.dl.runner import SupervisedRunner

epochs = 2
SupervisedRunner().train(model, nn.CrossEntropyLoss(), optimizer, loaders, "logs",
                         None, None, epochs)
"""

FORWARD_20 = """
from catalyst.dl import SupervisedRunner


class Runner(SupervisedRunner):
    def forward(self, batch):
        return {"logits": self.model(batch[self.input_key] * 2)}
"""

CONFIG_RUNNER_21 = """
import torch
from catalyst import dl
from catalyst.registry import REGISTRY

from .parts import Net, Points


class Runner(dl.SupervisedConfigRunner):
    def get_datasets(self, stage):
        return {"train": Points(43), "valid": Points(22, wrong=True), "valid_more": Points(9)}

    def handle_batch(self, batch):
        x = batch[self._input_key]
        noisy = x + torch.rand_like(x)  # denoising
        self.batch = {"logits": self.model(noisy), "targets": batch["targets"]}


class Prints(dl.Callback):
    def __init__(self, name="loss"):
        super().__init__(dl.CallbackOrder.External)
        self.name = name

    def on_epoch_end(self, runner):
        print("epoch", runner.stage_epoch_step, runner.epoch_metrics["valid"][self.name])


REGISTRY.add(Net, Runner, Prints)
"""
