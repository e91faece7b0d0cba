"""Notes which process trains on which device, real or pretend."""

import functools
import json
import os
from pathlib import Path

from torch.nn.modules.module import register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_post_hook


def start(path):
    @functools.cache
    def note_once(event, process, device):
        with open(path, "a") as log:
            log.write(json.dumps([event, process, device]) + "\n")

    def before_forward(module, _):
        # A replica of DataParallel has its weights as attributes, and no parameters.
        if device := getattr(getattr(module, "weight", None), "device", None):
            note_once("forward", os.getpid(), str(device))

    def after_step(optimizer, *_):
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                note_once("step", os.getpid(), str(parameter.device))

    register_module_forward_pre_hook(before_forward)
    register_optimizer_step_post_hook(after_step)


def read(path, event):
    """The devices of each process that had a "forward" or a "step", such as `[["cuda:0"]]`."""
    devices = {}
    for kind, process, device in map(json.loads, Path(path).read_text().splitlines()):
        if kind == event:
            devices.setdefault(process, set()).add(device)
    return sorted(map(sorted, devices.values()))
