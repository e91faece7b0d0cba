"""Until OmegaConf 2.1, a missing key of an open config was None."""

from omegaconf import DictConfig

_getattr = DictConfig.__getattr__


def _or_none(config, key):
    is_missing = not key.startswith("__") and key not in list(config)
    return None if is_missing and config._get_flag("struct") is False else _getattr(config, key)


DictConfig.__getattr__ = _or_none
