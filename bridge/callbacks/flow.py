"""Which loaders run in an epoch, and in which of them a callback is on."""

import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from bridge.errors import UsageError
from bridge.notices import notify


@dataclass(frozen=True)
class InEpochs:
    """A number is a period; a list names the epochs."""

    epochs: Any
    wanted: bool

    def __post_init__(self) -> None:
        if not isinstance(self.epochs, int | float | list | tuple | range | set):
            raise UsageError(f"epochs are a period or a list of numbers, not {self.epochs!r}")

    def __call__(self, epoch: int, loader: str) -> bool:
        if isinstance(self.epochs, int | float):
            return (epoch % int(self.epochs) == 0) == self.wanted
        return (epoch in self.epochs) == self.wanted


class InLoaders:
    """A name, a list of names, or a mapping from a name to its epoch or epochs."""

    def __init__(self, loaders: Any, wanted: bool) -> None:
        self._wanted = wanted
        self._epochs: dict[str, set[int] | None]
        try:
            if isinstance(loaders, Mapping):
                self._epochs = {name: _as_epochs(epochs) for name, epochs in loaders.items()}
            else:
                self._epochs = dict.fromkeys([loaders] if isinstance(loaders, str) else loaders)
        except (TypeError, ValueError):
            raise UsageError(f"loaders are names, or names with epochs, not {loaders!r}") from None

    def __call__(self, epoch: int, loader: str) -> bool:
        epochs = self._epochs.get(loader, set())
        return (epochs is None or epoch in epochs) == self._wanted


def _as_epochs(epochs: Any) -> set[int]:
    return {int(epochs)} if isinstance(epochs, int | float) else set(map(int, epochs))


@dataclass(frozen=True)
class AllOf:
    """Open where each of its gates is."""

    gates: tuple[Callable[..., bool], ...]

    def __call__(self, *position: Any) -> bool:
        return all(gate(*position) for gate in self.gates)


def choose_gate(
    epochs: Any, ignore_epochs: Any, loaders: Any, ignore_loaders: Any
) -> Callable[[int, str], bool] | None:
    """Every rule that is given must hold."""
    rules: list[tuple[Any, Any, bool]] = [
        (InEpochs, epochs, True),
        (InEpochs, ignore_epochs, False),
        (InLoaders, loaders, True),
        (InLoaders, ignore_loaders, False),
    ]
    gates = tuple(gate(rule, wanted) for gate, rule, wanted in rules if rule is not None)
    return AllOf(gates) if gates else None


def note_combined_rules(*rules: Any) -> None:
    if sum(rule is not None for rule in rules) > 1:
        notify("a control-flow callback follows all of its rules; Catalyst followed only the first")


def gets_epoch_event(
    callback: Any, event: str, is_on: Callable[[str], Any], loaders: Iterable[str]
) -> bool:
    """A wrapped callback gets an epoch's own events if it is on in one of that epoch's loaders."""
    # A filter may count its calls, so it is asked only for a callback that listens.
    is_inherited = getattr(getattr(callback, event), "__qualname__", "").startswith("ICallback.")
    if is_inherited or any(map(is_on, loaders)):
        return True
    notify(
        f"{type(callback).__name__} gets no `{event}` in the epochs that it is switched off for; "
        "Catalyst passed it on regardless"
    )
    return False


def as_filter(function: Any, arguments: tuple[str, ...]) -> Callable[..., bool]:
    """A function, or the text of a lambda: code in a config, with the trust of a script."""
    expected = f"a function of ({', '.join(arguments)})"
    if function is None:
        raise UsageError("give one of epochs, ignore_epochs, loaders, ignore_loaders or filter_fn")
    if isinstance(function, str):
        try:
            function = eval(function, {})
        except (SyntaxError, NameError) as error:
            raise UsageError(f"`filter_fn` must be {expected}: {error}") from None
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        raise UsageError(f"`filter_fn` must be {expected}") from None
    return function


def was_skipped(runner: Any, loader: str | None) -> bool:
    """Whether one of the run's loaders had no turn in this epoch, so that it has no scores."""
    return loader in getattr(runner, "_skipped_loaders", ())


def passes_over_epoch(callback: Any, runner: Any) -> bool:
    """For a callback that decides by the scores of its `loader_key`."""
    if is_skipped := was_skipped(runner, callback.loader_key):
        notify(
            f"{type(callback).__name__} passes over epochs without `{callback.loader_key}`; "
            "Catalyst counted them as bad ones"
        )
    return is_skipped


def read_periods(periods: Mapping[str, Any]) -> dict[str, int]:
    for name, period in periods.items():
        if not isinstance(period, int | float):
            raise TypeError(f"the period of `{name}` must be a number, not {period!r}")
        if int(period) < 0:
            raise UsageError(f"the period of `{name}` cannot be negative")
    return {name: int(period) for name, period in periods.items()}


def loaders_due(loaders: Mapping[str, Any], periods: Mapping[str, int], epoch: int) -> Any:
    """The loaders whose period divides the epoch. A period of 0 means never."""
    due = OrderedDict(
        (name, loader)
        for name, loader in loaders.items()
        if (period := periods.get(name, 1)) and epoch % period == 0
    )
    if not due:
        raise UsageError(f"the periods {dict(periods)} leave no loader for epoch {epoch}")
    return due
