"""`catalyst.settings`: switches from `[catalyst]` sections and `CATALYST_*` variables."""

import configparser
import inspect
import os
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import torch

from bridge.base.extras import is_installed
from bridge.errors import ConfigError, UsageError
from bridge.notices import notify
from bridge.utils.frozen import FrozenClass

IS_CUDA_AVAILABLE = torch.cuda.is_available()
NUM_CUDA_DEVICES = torch.cuda.device_count()

_LIBRARIES = {
    "albu": "albumentations",
    "amp": "torch",
    "apex": "apex",
    "comet": "comet_ml",
    "cv": "imageio skimage",
    "deepspeed": "deepspeed",
    "fairscale": "fairscale",
    "hydra": "hydra omegaconf",
    "ml": "matplotlib pandas scipy sklearn",
    "mlflow": "mlflow",
    "neptune": "neptune",
    "nifti": "nibabel",
    "onnx": "onnx onnxruntime",
    "optuna": "optuna",
    "pruning": "torch",
    "quantization": "torch",
    "wandb": "wandb",
    "xla": "torch_xla",
    "yaml": "yaml",
}
_WITHOUT_EFFECT = {
    "use_pyarrow": "pyarrow no longer serializes objects, so pickle is used",
    "use_libjpeg_turbo": "images are decoded by imageio",
}


def is_enabled(feature: str, required: bool | None) -> bool:
    missing = [name for name in _LIBRARIES[feature].split() if not is_installed(name)]
    if required and missing:
        raise UsageError(
            f"`{feature}_required` is set, but {', '.join(missing)} cannot be imported",
            fix="install what is missing, or remove the setting",
        )
    return not missing if required is None else bool(required)


def _switch(name: str, given: bool | None, default: str = "0") -> bool:
    from_environment = os.environ.get(f"CATALYST_{name.upper()}", default) == "1"
    value = from_environment if given is None else given
    if from_environment and not value:
        notify(f"the setting `{name}` is off, as asked; Catalyst left it on")
    if value and name in _WITHOUT_EFFECT:
        notify(f"the setting `{name}` has no effect: {_WITHOUT_EFFECT[name]}")
    return value


class BaseSettings(FrozenClass):
    """What the settings of every release have."""

    stage_train_prefix = loader_train_prefix = "train"
    stage_valid_prefix = loader_valid_prefix = "valid"
    stage_infer_prefix = loader_infer_prefix = "infer"
    epoch_metrics_prefix = "_epoch_"

    @classmethod
    def _known(cls) -> Container[str]:
        return inspect.signature(cls).parameters

    @classmethod
    def parse(cls) -> Any:
        """Return the user's settings, overridden by those of the nearest project."""
        found: dict[str, Any] = {}
        for path in (_user_file(), *_project_files()):
            found.update(_read(path, cls._known()))
        return cls(**found)

    def type_hint(self, key: str) -> type[Any]:
        return type(getattr(self, key, None))


class Settings(BaseSettings):
    """`<feature>_required` says whether a feature's libraries are installed."""

    def __init__(
        self,
        cv_required: bool | None = None,
        ml_required: bool | None = None,
        optuna_required: bool | None = None,
        onnx_required: bool | None = None,
        pruning_required: bool | None = None,
        quantization_required: bool | None = None,
        comet_required: bool | None = None,
        mlflow_required: bool | None = None,
        neptune_required: bool | None = None,
        wandb_required: bool | None = None,
        use_lz4: bool | None = None,
        use_pyarrow: bool | None = None,
        use_libjpeg_turbo: bool | None = None,
        log_batch_metrics: bool | None = None,
        log_epoch_metrics: bool | None = None,
        compute_per_class_metrics: bool | None = None,
        is_torch_1_7_0: bool | None = None,
    ) -> None:
        given = dict(locals())
        for feature in _LIBRARIES:
            name = f"{feature}_required"
            setattr(self, name, is_enabled(feature, given.get(name)))
        self.use_lz4 = _switch("use_lz4", use_lz4)
        self.use_pyarrow = _switch("use_pyarrow", use_pyarrow)
        self.use_libjpeg_turbo = _switch("use_libjpeg_turbo", use_libjpeg_turbo)
        self.log_batch_metrics = _switch("log_batch_metrics", log_batch_metrics)
        self.log_epoch_metrics = _switch("log_epoch_metrics", log_epoch_metrics, default="1")
        self.compute_per_class_metrics = _switch(
            "compute_per_class_metrics", compute_per_class_metrics
        )
        self.is_torch_1_7_0 = is_torch_1_7_0 is not False
        self.IS_CUDA_AVAILABLE = IS_CUDA_AVAILABLE
        self.NUM_CUDA_DEVICES = NUM_CUDA_DEVICES


def _user_file() -> Path:
    if os.name == "nt":
        return Path(os.path.expanduser("~"), ".catalyst")
    return Path(os.environ.get("XDG_CONFIG_HOME", os.path.expanduser("~/.config")), "catalyst")


def _project_files() -> list[Path]:
    for folder in (Path.cwd(), *Path.cwd().parents):
        candidates = (folder / name for name in ("setup.cfg", "tox.ini", ".catalyst"))
        if found := list(filter(os.path.exists, candidates)):
            return found
    return []


def _read(path: Path, known: Container[str]) -> Iterator[tuple[str, Any]]:
    parser = configparser.RawConfigParser()
    try:
        parser.read(path, encoding="utf-8")
    except (configparser.Error, UnicodeDecodeError) as error:
        notify(f"{path} is not searched for Catalyst's settings, as it does not parse: {error}")
        return
    for name, text in parser.items("catalyst") if parser.has_section("catalyst") else ():
        if name not in known:
            notify(f"{path}: the setting `{name}` is unknown, and has no effect")
        elif name.startswith("telegram_"):
            yield name, text
        elif text.lower() in parser.BOOLEAN_STATES:
            yield name, parser.BOOLEAN_STATES[text.lower()]
        else:
            raise ConfigError(f"`{name}` is {text!r}", fix="write true or false", where=path)


DEFAULT_SETTINGS = Settings()
SETTINGS: Settings = Settings.parse()
