"""What the metric callbacks of 19.x and 20.x read of a run, and how they name their values."""

from collections.abc import Iterable
from typing import Any, ClassVar, Protocol

from bridge.descriptions.metrics import Input
from bridge.metrics.lookup import pick


class BatchState(Protocol):
    """The fields that 19.x's state and 20.x's runner have in common."""

    input: Any
    output: Any
    loader_name: Any


def renamed_field(state: object, name: str, other_name: str) -> Any:
    """A real state has both names, but a stand-in in a project's tests only that of its release."""
    return getattr(state, name) if hasattr(state, name) else getattr(state, other_name)


def loader_name(state: BatchState) -> str:
    return renamed_field(state, "loader_name", "loader_key")


def output_and_input(state: BatchState) -> tuple[Any, Any]:
    try:
        return state.output, state.input
    except AttributeError:  # a stand-in for the state of 20.03 to 20.04.1
        output = renamed_field(state, "batch_out", "output")
        return output, renamed_field(state, "batch_in", "input")


def by_argument(prefix: str, arguments: Iterable[Any], values: Iterable[Any]) -> dict[str, Any]:
    """Names each value `prefix03` or `prefix_name`, after its argument."""
    return {
        f"{prefix}{argument:02}" if isinstance(argument, int) else f"{prefix}_{argument}": value
        for argument, value in zip(arguments, values, strict=False)
    }


class ComparingCallback:
    """Compares an entry of the model's output with one of its input."""

    _generation: ClassVar[int]

    def __init__(self, input_key: str, output_key: str) -> None:
        self.input_key = input_key
        self.output_key = output_key

    def _outputs_and_targets(self, state: BatchState) -> tuple[Any, Any]:
        output, batch = output_and_input(state)
        return pick(output, self.output_key, self), pick(batch, self.input_key, self)

    def _described_inputs(self) -> tuple[Input, ...]:
        return Input("output", self.output_key), Input("input", self.input_key)

    def _loader_values(self, state: BatchState) -> dict[str, Any]:
        """Where the generation keeps the metrics of the loader under way."""
        raise NotImplementedError
