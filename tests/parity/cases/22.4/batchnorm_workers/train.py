import random

import numpy as np
import probe
import torch
from catalyst import dl
from catalyst.contrib.layers import ArcFace, Flatten, GlobalConcatPool2d
from catalyst.data import BalanceClassSampler
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Augmented(Dataset):
    def __init__(self, start, stop):
        pixels, self.labels = probe.digits(start, stop).tensors
        self.images = pixels.view(-1, 1, 8, 8)

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        image = self.images[index].roll(random.choice([-1, 0, 1]), dims=2)
        image = image * np.random.uniform(0.8, 1.2)
        image = image + 0.05 * torch.randn_like(image)
        return {"image": image, "digit": self.labels[index]}


class Embedder(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(1, 12, 5, bias=False),
            nn.BatchNorm2d(12),
            nn.Tanh(),
            GlobalConcatPool2d(),
            Flatten(),
            nn.BatchNorm1d(24),
            nn.Dropout(0.1),
        )
        self.head = ArcFace(24, 10, s=4.0, m=0.2)

    def forward(self, image, digit):
        embeddings = self.body(image)
        return {
            "margin_logits": self.head(embeddings, digit),
            "cosines": self.head(embeddings),
        }


def main():
    torch.manual_seed(13)
    model = Embedder()
    train = Augmented(0, 130)
    sampler = BalanceClassSampler(train.labels.tolist(), mode=15)
    runner = dl.SupervisedRunner(input_key=None, output_key=None)
    runner.train(
        model=model,
        criterion=nn.CrossEntropyLoss(),
        optimizer=torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.8),
        loaders={
            "train": DataLoader(train, batch_size=32, sampler=sampler, num_workers=2),
            "train_extra": DataLoader(
                Augmented(130, 200), batch_size=24, shuffle=True, num_workers=2
            ),
            "valid": DataLoader(Augmented(200, 270), batch_size=32, num_workers=2),
        },
        callbacks=[
            dl.CriterionCallback("margin_logits", "digit", "loss"),
            dl.AccuracyCallback("cosines", "digit"),
        ],
        num_epochs=3,
        seed=3,
    )
    probe.record("metrics", runner.experiment_metrics)
    probe.record("weights and statistics", probe.fingerprint(model))


if __name__ == "__main__":
    main()
