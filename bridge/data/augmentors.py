"""Augmenting some values of a sample that is a dict."""

from collections.abc import Callable, Mapping
from typing import Any


class Augmentor:
    """Replaces one value of a sample, in place, by its augmented form.

    `input_key` and `output_key` suit a function that takes keywords and gives a dict.
    """

    def __init__(
        self,
        dict_key: str,
        augment_fn: Callable[..., Any],
        input_key: str | None = None,
        output_key: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.dict_key = dict_key
        self.augment_fn = augment_fn
        self.input_key = input_key
        self.output_key = output_key
        self.kwargs = kwargs

    def _augment(self, value: Any) -> Any:
        if self.input_key is None:
            return self.augment_fn(value, **self.kwargs)
        return self.augment_fn(**{self.input_key: value}, **self.kwargs)

    def __call__(self, dict_: dict[str, Any]) -> dict[str, Any]:
        changed = self._augment(dict_[self.dict_key])
        dict_[self.dict_key] = changed if self.output_key is None else changed[self.output_key]
        return dict_


class AugmentorCompose:
    """Calls each function with a dict of only its own key, and merges the results."""

    def __init__(self, key2augment_fn: Mapping[str, Callable[..., Any]]) -> None:
        self.key2augment_fn = key2augment_fn

    def __call__(self, dictionary: Mapping[str, Any]) -> dict[str, Any]:
        sample = dict(dictionary)
        for key, augment in self.key2augment_fn.items():
            sample.update(augment({key: dictionary[key]}))
        return sample


class AugmentorKeys:
    """Augments several values of a sample at once; `dict2fn_dict` maps its keys to arguments."""

    def __init__(
        self, dict2fn_dict: Mapping[str, str] | list[str], augment_fn: Callable[..., Any]
    ) -> None:
        self.dict2fn_dict = (
            {key: key for key in dict2fn_dict} if isinstance(dict2fn_dict, list) else dict2fn_dict
        )
        self.augment_fn = augment_fn

    def __call__(self, dictionary: Mapping[str, Any]) -> dict[str, Any]:
        names = self.dict2fn_dict.items()
        changed = self.augment_fn(**{argument: dictionary[key] for key, argument in names})
        return {**dictionary, **{key: changed[argument] for key, argument in names}}
