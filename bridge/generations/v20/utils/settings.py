"""The settings of 20.x. Their order changed from release to release, so they go by keyword."""

from collections.abc import Container
from typing import Any

from bridge.base.extras import is_installed
from bridge.utils.settings import BaseSettings

IS_GIT_AVAILABLE = is_installed("git")
IS_HYDRA_AVAILABLE = is_installed("hydra")
IS_OPTUNA_AVAILABLE = is_installed("optuna")
IS_XLA_AVAILABLE = is_installed("torch_xla")
IS_PRUNING_AVAILABLE = IS_QUANTIZATION_AVAILABLE = True

STATE_MAIN_METRIC = "loss"
TRAIN_PREFIX = BaseSettings.loader_train_prefix
VALID_PREFIX = BaseSettings.loader_valid_prefix
INFER_PREFIX = BaseSettings.loader_infer_prefix

_GROUPS = {
    "contrib": "alchemy_logger neptune_logger visdom_logger wandb_logger optuna plotly",
    "cv": "albumentations kornia segmentation_models",
    "hydra": "",
    "log": "alchemy neptune wandb plotly",
    "ml": "git ipython matplotlib nmslib pandas scipy sklearn",
    "nlp": "transformers",
    "tune": "optuna",
}
_DEFAULTS: dict[str, Any] = {
    **{
        f"{name}_required": False
        for group, members in _GROUPS.items()
        for name in (group, *members.split())
    },
    **dict.fromkeys(("use_lz4", "use_pyarrow", "use_libjpeg_turbo"), False),
    **dict.fromkeys(("telegram_logger_token", "telegram_logger_chat_id")),
}


class Settings(BaseSettings):
    """`<library>_required` is what was asked for, and by default that of the library's group."""

    def __init__(self, **options: Any) -> None:
        if unknown := sorted(options.keys() - _DEFAULTS.keys()):
            raise TypeError(f"there are no such settings as {unknown}")
        given = {name: value for name, value in options.items() if value is not None}
        asked = (members for group, members in _GROUPS.items() if given.get(f"{group}_required"))
        implied = {f"{name}_required": True for members in asked for name in members.split()}
        vars(self).update(_DEFAULTS | implied | given)

    @classmethod
    def _known(cls) -> Container[str]:
        return _DEFAULTS


DEFAULT_SETTINGS = Settings()
SETTINGS = Settings.parse()
