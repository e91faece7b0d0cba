"""Run Catalyst projects unchanged on PyTorch Lightning."""

from bridge.api import fit, install, wrap
from bridge.moved import serve_earlier_modules

__version__ = "0.1.0"
__all__ = ["fit", "install", "wrap"]

serve_earlier_modules()
