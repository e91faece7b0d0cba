"""Optional libraries, imported where they are used."""

import importlib
import importlib.util
from typing import Any

from bridge.errors import BridgeError

EXTRA_OF_LIBRARY = {
    "cv2": "cv",
    "imageio": "cv",
    "PIL": "cv",
    "skimage": "cv",
    "matplotlib": "ml",
    "pandas": "ml",
    "scipy": "ml",
    "sklearn": "ml",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "hydra": "hydra",
    "omegaconf": "hydra",
    "torchvision": "vision",
    "optuna": "optuna",
    "wandb": "wandb",
    "mlflow": "mlflow",
    "comet_ml": "comet",
    "IPython": "notebook",
}


class MissingExtraError(BridgeError, ModuleNotFoundError):
    """An optional library that is not installed."""


def is_installed(library: str) -> bool:
    try:
        return importlib.util.find_spec(library) is not None
    except ValueError:  # already imported, without a spec
        return True


def require(module: str, needed_by: str = "this feature") -> Any:
    """Import `module`, or say what to install for `needed_by`."""
    library = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != library:  # installed but broken: its own traceback says more
            raise
        extra = EXTRA_OF_LIBRARY.get(library)
        package = f"'catalyst-lightning-bridge[{extra}]'" if extra else library
        raise MissingExtraError(
            f"{needed_by} needs `{library}`, which is not installed", fix=f"pip install {package}"
        ) from None
