from torch import nn


class DigitNet(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(64, hidden), nn.Tanh(), nn.BatchNorm1d(hidden))
        self.head = nn.Linear(hidden, 10)

    def forward(self, features):
        return self.head(self.encoder(features))
