"""Pretend CUDA devices on any build of torch. See ../README.md.

A "CUDA tensor" is a plain CPU tensor whose storage carries a mark, so `type(t) is Tensor` holds
and the numbers are the CPU's.
"""

# What these do on import should see the real machine, and is quicker without the function mode.
import lightning  # noqa: F401
import torch._dynamo  # noqa: F401

from . import collectives, data_parallel, devices, operations, storages


def install(count):
    """For the rest of the process. A second call only changes the number of GPUs."""
    is_first, devices.machine.count = not devices.machine.count, count
    if is_first:
        for part in (devices, storages, data_parallel, collectives, operations):
            part.install()
