"""In which epochs and loaders a wrapped callback is on."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from bridge.base.state import keys
from bridge.callbacks.view import Runner
from bridge.callbacks.wrapping import Wrapper, get_original_callback
from bridge.descriptions import description_of
from bridge.descriptions.flow import Conditional, EpochRule, LoaderRule
from bridge.errors import UsageError
from bridge.notices import notify

Filter = Callable[..., bool]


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

    def as_rule(self) -> EpochRule:
        if isinstance(self.epochs, int | float):
            return EpochRule(period=int(self.epochs), is_negated=not self.wanted)
        return EpochRule(epochs=frozenset(self.epochs), is_negated=not self.wanted)


class InLoaders:
    """A name, a list of names, or a mapping from a name to its epoch or epochs."""

    def __init__(self, loaders: Any, wanted: bool) -> None:
        self._wanted = wanted
        self._epochs: dict[str, frozenset[int] | None]
        try:
            if isinstance(loaders, Mapping):
                self._epochs = {name: _as_epochs(epochs) for name, epochs in loaders.items()}
            else:
                self._epochs = dict.fromkeys([loaders] if isinstance(loaders, str) else loaders)
        except (TypeError, ValueError):
            raise UsageError(f"loaders are names, or names with epochs, not {loaders!r}") from None

    def __call__(self, epoch: int, loader: str) -> bool:
        epochs = self._epochs.get(loader, ())
        return (epochs is None or epoch in epochs) == self._wanted

    def as_rule(self) -> LoaderRule:
        return LoaderRule(loaders=dict(self._epochs), is_negated=not self._wanted)


def _as_epochs(epochs: Any) -> frozenset[int]:
    return frozenset(map(int, [epochs] if isinstance(epochs, int | float) else epochs))


@dataclass(frozen=True)
class AllOf:
    """True where each of its conditions is."""

    gates: tuple[Filter, ...]

    def __call__(self, *position: Any) -> bool:
        return all(gate(*position) for gate in self.gates)


def in_any_stage(rules: Filter, stage: str, epoch: int, loader: str) -> bool:
    return rules(epoch, loader)


def _is_excluded(rules: Filter, own_filter: Filter | None, *position: Any) -> bool:
    return not rules(*position) or (own_filter is not None and bool(own_filter(*position)))


def _as_filter(function: Any, arguments: tuple[str, ...]) -> Filter:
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


class ControlFlow(Wrapper):
    """Passes events on where every rule allows; an epoch's, if that is in any of its loaders."""

    _state_keys = keys(is_enabled="_is_enabled")
    _filter_arguments: tuple[str, ...] = ("stage", "epoch", "loader")
    use_global_epochs = False

    def __init__(
        self,
        base_callback: Any,
        epochs: Any = None,
        ignore_epochs: Any = None,
        loaders: Any = None,
        ignore_loaders: Any = None,
        filter_fn: Any = None,
        use_global_epochs: bool = False,
    ) -> None:
        super().__init__(base_callback)
        self.use_global_epochs = use_global_epochs
        given: list[tuple[Any, Any, bool]] = [
            (InEpochs, epochs, True),
            (InEpochs, ignore_epochs, False),
            (InLoaders, loaders, True),
            (InLoaders, ignore_loaders, False),
        ]
        self._rules = tuple(kind(rule, wanted) for kind, rule, wanted in given if rule is not None)
        if len(self._rules) + (filter_fn is not None) > 1:
            notify(
                "a control-flow callback follows all of its rules; Catalyst followed only the first"
            )
        has_filter = filter_fn is not None or not self._rules
        self._own_filter = _as_filter(filter_fn, self._filter_arguments) if has_filter else None
        self.filter_fn: Any = self.__combined_filter() if self._rules else self._own_filter

    def __combined_filter(self) -> Filter:
        rules: Filter = AllOf(self._rules)
        if "stage" in self._filter_arguments:
            rules = functools.partial(in_any_stage, rules)
        if self._filter_excludes:
            return functools.partial(_is_excluded, rules, self._own_filter)
        return rules if self._own_filter is None else AllOf((rules, self._own_filter))

    @property
    def _filter_excludes(self) -> bool:
        """Whether `filter_fn` says where the callback is off."""
        return False

    def describe(self) -> Conditional:
        has_filter = self._own_filter is not None
        return Conditional(
            callback=self.callback,
            inner=description_of(self.callback),
            rules=tuple(rule.as_rule() for rule in self._rules),
            filter=self._own_filter,
            filter_arguments=self._filter_arguments if has_filter else (),
            filter_excludes=has_filter and self._filter_excludes,
            counts_global_epochs=self.use_global_epochs,
        )

    def _is_on_in(self, runner: Runner, loader: str) -> bool:
        run = self._run_view(runner)
        stage = [run.stage] if "stage" in self._filter_arguments else []
        epoch = run.global_epoch if self.use_global_epochs else run.epoch
        return bool(self.filter_fn(*stage, epoch, loader)) != self._filter_excludes

    def _loaders_of_epoch(self, runner: Runner) -> Iterable[str]:
        return self._run_view(runner).loaders

    def _gets_epoch_event(self, event: str, runner: Runner) -> bool:
        callback, loaders = get_original_callback(self), self._loaders_of_epoch(runner)
        # A filter may count its calls, so it is asked only for a callback that listens.
        is_idle = getattr(getattr(callback, event), "__qualname__", "").startswith("ICallback.")
        if is_idle or not loaders or any(self._is_on_in(runner, name) for name in loaders):
            return True
        notify(
            f"{type(callback).__name__} gets no `{event}` in the epochs that it is switched off "
            "for; Catalyst passed it on regardless"
        )
        return False

    def on_epoch_start(self, runner: Runner) -> None:
        if self._gets_epoch_event("on_epoch_start", runner):
            super().on_epoch_start(runner)

    def on_epoch_end(self, runner: Runner) -> None:
        if self._gets_epoch_event("on_epoch_end", runner):
            super().on_epoch_end(runner)

    def on_loader_start(self, runner: Runner) -> None:
        self._is_enabled = self._is_on_in(runner, self._run_view(runner).loader_name)
        super().on_loader_start(runner)

    def on_loader_end(self, runner: Runner) -> None:
        super().on_loader_end(runner)
        self._is_enabled = True
