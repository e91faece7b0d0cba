"""A model and its data."""

import probe
import torch


class Net(torch.nn.Module):
    def __init__(self, hidden=8):
        super().__init__()
        self.body, self.head = torch.nn.Linear(64, hidden), torch.nn.Linear(hidden, 10)

    def forward(self, features):
        return self.head(self.embed(features))

    def embed(self, features):
        return self.body(features).tanh()


class Digits(torch.utils.data.Dataset):
    def __init__(self, start, stop, transform=None):
        self.features, self.targets = probe.digits(start, stop).tensors
        self.transform = transform or (lambda features: features)

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, index):
        return {"features": self.transform(self.features[index]), "targets": self.targets[index]}
