from torch import nn


class TwoHeads(nn.Module):
    def __init__(self, hidden, dropout):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(64, hidden), nn.Tanh(), nn.Dropout(dropout))
        self.digit = nn.Linear(hidden, 10)
        self.odd = nn.Linear(hidden, 1)

    def forward(self, image):
        code = self.body(image)
        return self.digit(code), self.odd(code)
