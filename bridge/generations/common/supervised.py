"""How every generation's supervised runner feeds its model and names the result."""

from collections.abc import Mapping
from typing import Any

from bridge.base.introspection import is_ours
from bridge.descriptions.components import ForwardPass
from bridge.errors import UsageNotImplementedError
from bridge.generations.common.batches import is_bare
from bridge.metrics.lookup import pick


def _form_of(key: Any) -> str:
    if isinstance(key, str | list | tuple | None):
        return "none" if key is None else "str" if isinstance(key, str) else "list"
    raise UsageNotImplementedError(
        f"a runner's key is a name, a list of names or None, not {key!r}"
    )


class KeyedForward:
    """Mixin: `forward`, by the form of the keys. The private names are ones that users override."""

    model: Any

    def _model_keys(self) -> tuple[Any, Any]:
        """The input key and the output key, which generations store under different names."""
        raise NotImplementedError

    def _target_name(self) -> str:
        raise NotImplementedError

    def _choose_processing(self) -> None:
        input_key, output_key = self._model_keys()
        self._process_input = getattr(self, f"_process_input_{_form_of(input_key)}")
        self._process_output = getattr(self, f"_process_output_{_form_of(output_key)}")

    def _process_input_str(self, batch: Mapping[str, Any], **kwargs: Any) -> Any:
        if type(batch) is not dict and is_bare(batch):
            return self.model(batch, **kwargs)
        return self.model(pick(batch, self._model_keys()[0], self), **kwargs)

    def _process_input_list(self, batch: Mapping[str, Any], **kwargs: Any) -> Any:
        return self.model(
            **{key: pick(batch, key, self) for key in self._model_keys()[0]}, **kwargs
        )

    def _process_input_none(self, batch: Mapping[str, Any], **kwargs: Any) -> Any:
        return self.model(**batch, **kwargs)

    def _process_output_str(self, output: Any) -> Any:
        return {self._model_keys()[1]: output}

    def _process_output_list(self, output: Any) -> Any:
        return dict(zip(self._model_keys()[1], output, strict=False))

    def _process_output_none(self, output: Any) -> Any:
        return output

    def forward(self, batch: Mapping[str, Any], **kwargs: Any) -> Any:
        """The model's outputs for a batch, by name."""
        return self._process_output(self._process_input(batch, **kwargs))


_BATCH_HOOKS = (
    *("forward", "_process_input", "_process_output", "_process_batch", "on_batch_start"),
    *("handle_batch", "_handle_batch", "_run_batch", "_run_batch_train_step"),
    *("_batch2device", "_handle_device"),
)


def describe_forward(runner: object, *more_hooks: str) -> ForwardPass | None:
    """None unless it is a supervised runner that leaves the whole way of a batch to bridge."""
    hooks = [
        getattr(runner, name) for name in (*_BATCH_HOOKS, *more_hooks) if hasattr(runner, name)
    ]
    if not isinstance(runner, KeyedForward) or not all(map(is_ours, hooks)):
        return None
    keys = [tuple(key) if isinstance(key, list) else key for key in runner._model_keys()]
    return ForwardPass(input_key=keys[0], output_key=keys[1], target_key=runner._target_name())


def name_bare_input(runner: KeyedForward, state: Any, *more_hooks: str) -> None:
    """Let callbacks find a bare batch under the input key, unless the user's hooks handle it."""
    if type(state.input) is not dict and is_bare(state.input):
        forward = describe_forward(runner, *more_hooks)
        if forward is not None and isinstance(forward.input_key, str):
            state.input = {forward.input_key: state.input}
