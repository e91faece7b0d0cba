"""A project's old settings for devices and precision, as Trainer arguments for any machine."""

from collections.abc import Mapping
from typing import Any

import torch

from bridge.migration.project import LegacyProject, LegacyStage
from bridge.runtime.legacy_scaling import scaling_from

_SEVERAL_DEVICES = ("Distributed", "FairScale", "DeepSpeed", "Sharded")


def hardware_of(project: LegacyProject, stage: LegacyStage) -> dict[str, Any]:
    asked = _of_engine(project, stage) if project.generation > 20 else _of_params(project)
    # Otherwise `main.py` picks the accelerator, since "auto" would take a Mac's GPU.
    trainer: dict[str, Any] = {"accelerator": "cpu"} if asked.get("cpu") else {}
    trainer["devices"] = 1
    if asked.get("distributed"):
        trainer |= {"devices": "auto", "strategy": "ddp"}
    for name in ("precision", "sync_batchnorm"):
        if asked.get(name):
            trainer[name] = asked[name]
    return trainer | ({"benchmark": True} if project.args.get("benchmark") else {})


def _of_params(project: LegacyProject) -> dict[str, Any]:
    params = dict(project.config.data.get("distributed_params") or {})
    params.pop("rank", None)
    if project.generation == 19 and params and "apex" not in project.release.quirks.later_flags:
        params = {"apex": True, **params}
    scaling = scaling_from(torch.device("cpu"), params)
    distributed = scaling.distributed or project.args.get("distributed")
    return {**vars(scaling), "distributed": distributed}


def _of_engine(project: LegacyProject, stage: LegacyStage) -> dict[str, Any]:
    """By the engine's name, since one that needs a GPU cannot be built without it."""
    data = project.config.data
    flags = {**project.args, **stage.rest}
    engine = flags.get("engine") or data.get("engine") or (data.get("runner") or {}).get("engine")
    if isinstance(engine, Mapping):
        name = str(engine.get("_target_")).rpartition(".")[2]
        of_engine = {
            "cpu": name == "CPUEngine" or engine.get("device") == "cpu",
            "ddp": any(word in name for word in _SEVERAL_DEVICES),
            "fp16": "AMP" in name or "APEX" in name.upper() or engine.get("fp16"),
            **{key: engine.get(key) for key in ("mixed_precision", "sync_bn")},
        }
        on_top = ("cpu", "ddp", "fp16", "amp", "apex")
        flags = of_engine | {key: True for key in on_top if flags.get(key)}
    is_half = any(map(flags.get, ("fp16", "amp", "apex"))) or flags.get("mixed_precision") == "fp16"
    return {
        "cpu": flags.get("cpu"),
        "distributed": flags.get("ddp"),
        "precision": "bf16-mixed"
        if flags.get("mixed_precision") == "bf16"
        else is_half and "16-mixed",
        "sync_batchnorm": flags.get("sync_bn"),
    }
