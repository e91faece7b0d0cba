"""Config projects in the manner of Catalyst's own for segmentation and classification."""

from pathlib import Path

import torch
import yaml

from tests.vision.zoo import checksum

RELEASE = "20.7"
START = """
import torch
from torch.utils.data import TensorDataset
from catalyst.dl import ConfigExperiment, SupervisedRunner as Runner, registry

class Experiment(ConfigExperiment):
    def get_datasets(self, stage, **kwargs):
        images = torch.rand(8, 3, 64, 64, generator=torch.Generator().manual_seed(0))
        data = TensorDataset(images, targets_of(images))
        return {"train": data, "valid": data}
"""
SEGMENTATION = """
from catalyst.contrib.models.cv import segmentation
registry.MODELS.add_from_module(segmentation)

def targets_of(images):
    return (images[:, :1] > 0.5).float()
"""
CLASSIFICATION = """
from catalyst.contrib.models.cv import ResnetEncoder

@registry.Model
class Net(torch.nn.Module):
    def __init__(self, encoder_params):
        super().__init__()
        self.encoder = ResnetEncoder(**encoder_params)
        self.head = torch.nn.Linear(self.encoder.out_features, 3)

    def forward(self, images):
        return self.head(self.encoder(images))

def targets_of(images):
    return images[:, :, 0, 0]
"""
PROJECTS = {
    "plain": (SEGMENTATION, {"model": "Unet", "num_channels": 2, "num_blocks": 2}),
    "segmentation": (
        SEGMENTATION,
        {"model": "ResnetLinknet", "encoder_params": {"requires_grad": False}},
    ),
    "classification": (
        CLASSIFICATION,
        {"model": "Net", "encoder_params": {"pooling": "GlobalConcatPool2d"}},
    ),
}


def write(name, folder):
    source, model = PROJECTS[name]
    callbacks = {"loss": "Criterion", "optimizer": "Optimizer", "saver": "Checkpoint"}
    stages = {
        "data_params": {"batch_size": 4, "num_workers": 0},
        "criterion_params": {"criterion": "BCEWithLogitsLoss"},
        "optimizer_params": {"optimizer": "SGD", "lr": 0.01},
        "callbacks_params": {key: {"callback": f"{it}Callback"} for key, it in callbacks.items()},
        "train": {"stage_params": {"num_epochs": 1}},
    }
    config = {"model_params": model, "args": {"expdir": "src", "logdir": "logs"}, "stages": stages}
    Path(folder, "src").mkdir()
    Path(folder, "src/__init__.py").write_text(START + source)
    Path(folder, "config.yml").write_text(yaml.safe_dump(config, sort_keys=False))
    Path(folder, "requirements.txt").write_text(f"catalyst=={RELEASE}\n")


def outcome(folder):
    saved = torch.load(Path(folder, "logs/checkpoints/last.pth"), weights_only=False)
    losses = [float(saved["epoch_metrics"][f"{loader}_loss"]) for loader in ("train", "valid")]
    return [*losses, checksum(saved["model_state_dict"].values())[0]]
