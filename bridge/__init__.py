"""Run Catalyst projects unchanged on PyTorch Lightning."""

from bridge.api import install

__version__ = "0.1.0"
__all__ = ["install"]
