"""Run Catalyst projects unchanged on PyTorch Lightning."""

from bridge.api import fit, install, load_ipython_extension, wrap
from bridge.moved import serve_earlier_modules
from bridge.version import __version__

__all__ = ["__version__", "fit", "install", "load_ipython_extension", "wrap"]

serve_earlier_modules()


def __getattr__(name: str) -> type:
    """`WrappedRunner` imports torch, so it is imported when it is first asked for."""
    if name != "WrappedRunner":
        raise AttributeError(f"module 'bridge' has no attribute {name!r}")
    from bridge.runtime.loop.wrapped import WrappedRunner

    return WrappedRunner
