"""`HydraRunner`: a config runner that reads an OmegaConf config, with Hydra's `_target_`."""

import functools
from collections.abc import Mapping
from typing import Any

from bridge.base.extras import require
from bridge.config.calling import call
from bridge.config.targets import locate
from bridge.generations.v21.callbacks.loading import set_resume
from bridge.generations.v21.runners.config import ConfigRunner, without
from bridge.generations.v21.runners.supervised import ISupervisedRunner
from bridge.generations.v21.scripts import resume_source

_DIRECTIVES = ("_target_", "_args_", "_partial_", "_recursive_", "_convert_", "_key_value")


def _instantiate(node: Any) -> Any:
    """Call each `_target_`, a full import path, depth first. A function is called too."""
    if isinstance(node, list):
        return [_instantiate(item) for item in node]
    if not isinstance(node, dict):
        return node
    if node.get("_recursive_", True):
        node = {key: _instantiate(item) for key, item in node.items()}
    if "_target_" not in node:
        return node
    name, args, kwargs = node["_target_"], node.get("_args_", ()), without(node, *_DIRECTIVES)
    if node.get("_partial_"):
        return functools.partial(locate(name), *args, **kwargs)
    return call(locate(name), name, args, kwargs)


class HydraRunner(ConfigRunner):
    """Subclass it with `handle_batch`."""

    def __init__(self, cfg: Any) -> None:
        super().__init__(cfg)
        self._seed = self._seed or 42
        set_resume(self, resume_source(self._read_section("args")))

    def _plain_config(self) -> dict[str, Any]:
        if isinstance(self._config, dict):
            return self._config
        return require("omegaconf", "HydraRunner").OmegaConf.to_container(
            self._config, resolve=True
        )

    @classmethod
    def _build_target(cls, params: Mapping[str, Any], /, **shared: Any) -> Any:
        return _instantiate({**params, **shared})

    @classmethod
    def _build_callback(cls, params: Mapping[str, Any]) -> Any:
        return _instantiate({"_recursive_": False, **params})

    def _get_loaders_from_params(self, **params: Any) -> None:
        """The section never holds whole loaders, so its datasets are built only once."""

    def get_transform(self, params: Mapping[str, Any]) -> Any:
        return self._build_target(params)

    def _get_dataset_from_params(self, params: Mapping[str, Any]) -> Any:
        if not params.get("transform"):
            return self._build_target(without(params, "transform"))
        return self._build_target(params, transform=self.get_transform(params["transform"]))

    def get_datasets(self, stage: str) -> Mapping[str, Any]:
        entries = self._read_section("stages", stage, "loaders", "datasets").items()
        datasets = {name: self._get_dataset_from_params(params) for name, params in entries}
        return datasets or super().get_datasets(stage)


class SupervisedHydraRunner(ISupervisedRunner, HydraRunner):
    """Features in, logits out."""

    def __init__(
        self,
        cfg: Any = None,
        input_key: Any = "features",
        output_key: Any = "logits",
        target_key: str = "targets",
        loss_key: str = "loss",
    ) -> None:
        ISupervisedRunner.__init__(self, input_key, output_key, target_key, loss_key)
        HydraRunner.__init__(self, cfg)
