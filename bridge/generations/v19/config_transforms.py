"""`ConfigExperiment` from 20.01.3, which also builds `transform_params`."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar

from bridge.config.components import members_of
from bridge.generations.v19.config_experiment import ConfigExperiment
from bridge.generations.v19.registry import TRANSFORMS
from bridge.generations.v19.release import served


def _unchanged(sample: Any) -> Any:
    return sample


def _by_keyword(transform: Any, sample: Mapping[str, Any]) -> Any:
    return transform(**sample)


class TransformingConfigExperiment(ConfigExperiment):
    """Subclass it with `get_datasets`, which may ask for `get_transforms`."""

    STAGE_KEYWORDS: ClassVar[list[str]] = [*ConfigExperiment.STAGE_KEYWORDS, "transform_params"]

    @staticmethod
    def _get_transform(**params: Any) -> Any:
        """One transform, or with `_key_value` one for each key of a sample."""
        build = TransformingConfigExperiment._get_transform
        if (members := members_of(params)) is None:
            params.pop("_key_value", None)
            if "transforms" in params:
                params["transforms"] = [build(**own) for own in params["transforms"]]
            return TRANSFORMS.get_from_params(**params)
        for_key = served("data.augmentor.Augmentor")
        return served("data.augmentor.AugmentorCompose")(
            {k: for_key(k, build(**own), input_key=k, output_key=k) for k, own in members.items()}
        )

    def get_transforms(  # type: ignore[override]
        self, stage: Any = None, dataset: str | None = None
    ) -> Any:
        """A function of a sample. `_key_value` at the top gives each dataset its own."""
        params = self.stages_config[stage].get("transform_params") or {}
        if (by_dataset := members_of(params)) is not None:
            params = by_dataset.get(str(dataset), {})
        transform = self._get_transform(**params)
        if transform is None:
            return _unchanged
        takes_sample = isinstance(transform, served("data.augmentor.AugmentorCompose"))
        return transform if takes_sample else functools.partial(_by_keyword, transform)
