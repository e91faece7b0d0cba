"""A legacy project, and Lightning projects that were written by hand to train as it does."""

import re
from pathlib import Path

import yaml

from tests.projects import write_project

# The rows are read by three kinds of path, and are shuffled, so that the seeds count.
DATA = """
def datasets():
    assert Path("note.txt").read_text() == Path(__file__).with_name("beside.txt").read_text()
    rows = int(Path("../data/rows.txt").read_text())
    features = torch.randn(rows, 4, generator=torch.Generator().manual_seed(0))
    labels = features[:, :3].argmax(dim=1)
    return {
        "train": TensorDataset(features, labels),
        "valid": TensorDataset(features.flip(0), labels.flip(0)),
        "valid_shifted": TensorDataset(features, (labels + 1) % 3),
    }

class Deep(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = torch.nn.Sequential(
            torch.nn.Linear(4, 6), torch.nn.BatchNorm1d(6), torch.nn.Dropout(0.2)
        )
        self.head = torch.nn.Linear(6, 3)

    def forward(self, features):
        return self.head(self.body(features))
"""

LEGACY = f"""
from pathlib import Path
{DATA}
registry.Model(Deep)
Experiment.get_datasets = lambda self, stage: datasets()
"""

CLIP = {"func": "clip_grad_value_", "clip_value": 0.1}
OVERLAY = {
    "model_params": {"model": "Deep"},
    "stages": {
        "state_params": {"num_epochs": 5},
        "callbacks_params": {
            "optimizer": {"grad_clip_params": CLIP},
            "accuracy": {"callback": "AccuracyCallback"},
        },
    },
}

MAIN = f"""
from pathlib import Path

import lightning
import torch
from lightning.pytorch.cli import LightningCLI
from torch.utils.data import DataLoader, TensorDataset
{DATA}
class Module(lightning.LightningModule):
    def __init__(self, lr: float, seed: int, start_from: str | None = None):
        super().__init__()
        epochs_before = int(Path("logs/epochs.txt").read_text()) if start_from else 0
        self.lr, self.seed, self.data = lr, seed + epochs_before, datasets()
        self.model = Deep()
        if start_from:
            self.load_state_dict(torch.load(start_from)["state_dict"])

    def on_train_end(self):
        Path("logs").mkdir(exist_ok=True)
        Path("logs/epochs.txt").write_text(str(self.current_epoch))

    def training_step(self, batch, index):
        return torch.nn.functional.cross_entropy(self.model(batch[0]), batch[1])

    def validation_step(self, batch, index, dataloader_idx=0):
        name = list(self.data)[dataloader_idx + 1]
        self.log(f"{{name}}/loss", self.training_step(batch, index), add_dataloader_idx=False)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=self.lr)

    def train_dataloader(self):
        return Reseeded(self, DataLoader(self.data["train"], 8, shuffle=True))

    def val_dataloader(self):
        return [DataLoader(self.data[name], 8) for name in ("valid", "valid_shifted")]

class Reseeded:
    def __init__(self, module, loader):
        self.module, self.loader = module, loader

    def __len__(self):
        return len(self.loader)

    def __iter__(self):
        torch.manual_seed(self.module.seed + self.module.current_epoch + 1)
        yield from self.loader

if __name__ == "__main__":
    if not Path("stages").exists():
        LightningCLI(Module, save_config_callback=None)
    for stage in sorted(Path("stages").glob("*.yaml")):
        verb = "validate" if "infer" in stage.name else "fit"
        LightningCLI(Module, save_config_callback=None, args=[verb, "--config", str(stage)])
"""


def stage_config(model=None, trainer=None, seed=42):
    return {
        "seed_everything": seed,
        "model": {"lr": 0.5, "seed": 42, **(model or {})},
        "trainer": {
            "max_epochs": 5,
            "gradient_clip_val": 0.1,
            "gradient_clip_algorithm": "value",
            "default_root_dir": "logs",
            "callbacks": [
                {"class_path": "ModelCheckpoint", "init_args": {"monitor": "valid/loss"}}
            ],
            **(trainer or {}),
        },
    }


def write_legacy(more_source="", overlay=None):
    """In the working folder. Returns the config files."""
    configs = write_project(LEGACY + more_source, OVERLAY)
    Path("../data").mkdir(exist_ok=True)
    Path("../data/rows.txt").write_text("48")
    for path in ("note.txt", "src/beside.txt"):
        Path(path).write_text("read me")
    if overlay is None:
        return configs
    Path("more.yml").write_text(yaml.safe_dump(overlay, sort_keys=False))
    return [*configs, "more.yml"]


def write_migrated(configs=None, main=MAIN):
    """Beside the working folder. `configs` maps file names to their content."""
    folder = Path("../new")
    folder.mkdir()
    (folder / "main.py").write_text(main)
    (folder / "beside.txt").write_text("read me")
    (folder / "note.txt").symlink_to(Path("..", Path.cwd().name, "note.txt"))
    for name, config in (configs or {"config.yaml": stage_config()}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(yaml.safe_dump(config))
    return str(folder)


def assert_same(done):
    assert done.returncode == 0, done.stdout + done.stderr
    assert "The two train the same" in done.stdout


def first_difference(done):
    """Where and in what, then the legacy and the migrated value."""
    assert done.returncode == 1 and "First difference: " in done.stdout, done.stdout + done.stderr
    where, *values = done.stdout.partition("First difference: ")[2].splitlines()[:3]
    return where, *(line.partition(":")[2].strip() for line in values)


def compared(done):
    """The table's counts, by stage and quantity."""
    rows = [re.split(r"  +", line) for line in done.stdout.split("\n\n")[1].splitlines()[1:]]
    return {(stage, quantity): int(count) for stage, quantity, count, *_ in rows}
