"""Run Catalyst projects unchanged on PyTorch Lightning."""

from bridge.api import fit, install, wrap
from bridge.moved import serve_earlier_modules
from bridge.version import __version__

__all__ = ["__version__", "fit", "install", "wrap"]

serve_earlier_modules()
