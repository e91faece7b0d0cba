"""The steps of `catalyst-dl run --hydra` that 20.12 and 21.x share."""

import os
import sys
from pathlib import Path
from typing import Any

from bridge.base.extras import require
from bridge.config.expdir import import_module
from bridge.errors import ConfigError
from bridge.utils.devices import prepare_cudnn
from bridge.utils.seeding import set_global_seed

_SWITCHES = ("verbose", "timeit", "check", "overfit", "deterministic", "benchmark")
_VARIABLES = {"distributed": "USE_DDP", "apex": "USE_APEX", "amp": "USE_AMP"}


def with_defaults(cfg: Any, sections: str) -> Any:
    """Unlock a composed config, and add the `args` and the sections that it lacks."""
    omega = require("omegaconf", "--hydra").OmegaConf
    omega.set_readonly(cfg, False)
    omega.set_struct(cfg, False)
    for name in ("args", *sections.split()):
        if cfg.get(name) is None:
            cfg[name] = {}
    defaults: dict[str, Any] = {"expdir": ".", "resume": None, "autoresume": None, "seed": 42}
    defaults |= {name: os.getenv(variable) == "1" for name, variable in _VARIABLES.items()}
    for name, value in (defaults | dict.fromkeys(_SWITCHES, False)).items():
        cfg.args.setdefault(name, value)
    return cfg


def start_job(cfg: Any) -> str:
    """Seed, and import the expdir. Returns it, as seen from where the command began."""
    set_global_seed(cfg.args.seed)
    prepare_cudnn(cfg.args.deterministic, cfg.args.benchmark)
    expdir = require("hydra.utils").to_absolute_path(cfg.args.expdir)
    if cfg.args.expdir != "." or Path(expdir, "__init__.py").exists():
        import_module(expdir)
    elif expdir not in sys.path:
        sys.path.insert(0, expdir)
    return expdir


def instantiate(node: Any, what: str, /, **objects: Any) -> Any:
    """Hydra's `instantiate`, but `objects` are passed as they are, not copied or built in turn."""
    if not node or "_target_" not in node:
        raise ConfigError(f"the config names no {what}", fix="give it a `_target_`, an import path")
    try:
        factory = require("hydra.utils", "--hydra").instantiate(node, _partial_=True)
    except require("hydra.errors").InstantiationException as error:
        if not str(error).startswith("Error locating target"):
            raise
        cause = str(error.__cause__).splitlines()[:2]
        where = str(error).partition("full_key: ")[2] or None
        raise ConfigError(" ".join(cause), where=where, fix="check its `_target_`") from None
    return factory(**objects)
