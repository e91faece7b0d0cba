"""What the `Callback` of 21.x and that of 22.x share. Each adds its own events."""

from typing import ClassVar

from bridge.callbacks.base import BaseCallback
from bridge.generations.runners.view import RunnerView


class RunnerCallback(BaseCallback):
    _run_view: ClassVar[type[RunnerView]]
