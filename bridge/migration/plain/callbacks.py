"""Catalyst's built-in callbacks, as what they contribute to a stage's recipe."""

from collections.abc import Callable, Mapping
from typing import Any

from lightning.pytorch import Callback
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from bridge.base.introspection import is_ours
from bridge.callbacks import aggregation
from bridge.callbacks.aggregation import weighted_if_given
from bridge.callbacks.optimization import with_clip_function
from bridge.callbacks.ranking import is_minimized
from bridge.contrib.schedulers import BatchScheduler, OneCycleLRWithWarmup
from bridge.metrics.accuracy import get_default_topk
from bridge.migration.draft import NotPlainError
from bridge.migration.plain import scores
from bridge.migration.plain.arguments import Arguments
from bridge.migration.plain.parts import Part
from bridge.migration.plain.recipe import (
    Accuracy,
    Clip,
    Loss,
    Recipe,
    Schedule,
    Score,
    Stop,
    Total,
    Watch,
)
from bridge.migration.project import LegacyProject

# Lightning's progress bar and loggers stand in for these.
_DISPLAYS = """
    VerboseLogger ConsoleLogger TensorboardLogger TqdmCallback TimerCallback
    RaiseExceptionCallback ExceptionCallback MetricManagerCallback ValidationManagerCallback
"""
_CLIPS: dict[str, Any] = {
    "clip_grad_norm": ("norm", "max_norm"),
    "clip_grad_value": ("value", "clip_value"),
}


class CallbackReader:
    """Fills in a recipe whose optimization has only its optimizer so far."""

    def __init__(
        self, project: LegacyProject, recipe: Recipe, scheduler: Part | None, main: Watch | None
    ) -> None:
        self._generation, self._quirks = project.generation, project.release.quirks
        self._recipe, self._scheduler, self._main = recipe, scheduler, main
        self.seen: list[str] = []
        self.loads: dict[str, Any] = {}
        """What the checkpoint callback loads at the stage's `start` and `end`."""
        self.numbers_files = True
        """False under `save_n_best: 0`."""
        self._backward: str | None = None

    @classmethod
    def translates(cls, factory: Any, name: str) -> bool:
        if isinstance(factory, type) and issubclass(factory, Callback):
            return True
        return is_ours(factory) and (name in _DISPLAYS.split() or name in _READERS)

    def read(self, part: Part) -> None:
        if part.is_a(Callback):
            self._recipe.callbacks.append(part)
        elif part.name in _READERS:
            arguments = Arguments(part)
            _READERS[part.name](self, arguments)
            arguments.finish()
            self.seen.append(part.name)

    def finish(self) -> None:
        recipe = self._recipe
        if (optimization := recipe.optimization) is not None:
            if self.seen.count("OptimizerCallback") != 1:
                raise NotPlainError("a stage that has not exactly one OptimizerCallback")
            if self._generation == 22:
                optimization.loss = self._backward or ""
            if optimization.loss not in recipe.loss_names:
                raise NotPlainError(f"training on `{optimization.loss}`, which is no known loss")
        if len(set(recipe.metric_names)) < len(recipe.metric_names):
            raise NotPlainError("two metrics of one name")
        watches = [*recipe.kept, *(it.watch for it in recipe.stops)]
        scheduled = None if recipe.schedule is None else recipe.schedule.watch
        for watch in filter(None, [*watches, scheduled]):
            if not recipe.logs(watch.metric):
                raise NotPlainError(f"deciding by `{watch.metric}`, which Lightning would not log")

    def _quirk(self, name: str, otherwise: Any = False) -> Any:
        return getattr(self._quirks, name, otherwise)

    def _keys(self, arguments: Arguments) -> tuple[str, str]:
        """Those of the predictions and the targets. `input_key` changed sides in 21.x."""
        names = (
            ("output_key", "input_key") if self._generation < 21 else ("input_key", "target_key")
        )
        return arguments.key(names[0]), arguments.key(names[1])

    def _watch(
        self, arguments: Arguments, metric: Any, minimize: bool, otherwise: str | None = None
    ) -> Watch:
        loader = arguments.take(
            "loader_key", default=self._main.loader if self._main else otherwise
        )
        if loader is None or metric is None:
            raise NotPlainError("a callback that names no loader and metric to go by")
        is_alias = metric == "accuracy" and self._generation == 21
        return Watch(loader, "accuracy01" if is_alias else metric, bool(minimize))

    # Losses and metrics

    def _criterion(self, arguments: Arguments) -> None:
        name = arguments.take("prefix" if self._generation < 21 else "metric_key")
        key = arguments.take("criterion_key")
        if key not in self._recipe.criteria:
            raise arguments.refusal("criterion_key")
        if self._quirk("averages_losses") and self._recipe.losses:
            raise NotPlainError("several losses, which this release averages by itself")
        multiplier = arguments.take("multiplier", default=1.0)
        self._recipe.losses.append(Loss(name, key, *self._keys(arguments), multiplier))

    def _aggregation(self, arguments: Arguments) -> None:
        chosen = arguments.take("loss_keys", "metrics")
        mode = arguments.take("loss_aggregate_fn", "mode")
        known = self._recipe.loss_names
        if mode not in aggregation.MODES or (chosen is None and self._generation > 19):
            raise NotPlainError("an aggregate that does not name its terms and a built-in mode")
        if self._generation == 19:
            mode = weighted_if_given(mode, chosen)
        terms = aggregation.normalise_selection(chosen, mode) or known
        if not set(terms) <= set(known):
            raise NotPlainError("an aggregate of other metrics than losses")
        factor = arguments.take("multiplier", default=1.0) / (len(terms) if mode == "mean" else 1)
        weights = terms if isinstance(terms, dict) else dict.fromkeys(terms, 1.0)
        if self._generation > 20:  # a sum of means is the mean of the sums
            arguments.take("scope")
        name = arguments.take("prefix", "metric_key")
        self._recipe.totals.append(Total(name, {key: it * factor for key, it in weights.items()}))

    def _accuracy(self, arguments: Arguments) -> None:
        classes = arguments.take("num_classes")
        if self._generation == 19:
            from bridge.releases.serving import served_metric

            defaults = served_metric(19, "_get_default_accuracy_args")(classes)
        else:
            defaults = get_default_topk(classes)
        depths = arguments.take("topk", "topk_args", "accuracy_args") or defaults
        start = arguments.take("prefix", default="") + "accuracy" * (self._generation > 20)
        end, keys = arguments.take("suffix", default=""), self._keys(arguments)
        arguments.take("log_on_batch")
        marks = arguments.take("multiplier", default=1) * (100 if self._generation == 19 else 1)
        names = {k: f"{start}{k:02d}{end}" for k in depths}
        if not self._recipe.holds_no_labels(keys[1]):
            self._recipe.accuracies += [Accuracy(it, k, *keys, marks) for k, it in names.items()]
            return
        if list(names) != [1] or not (formula := scores.decisions(arguments, marks)):
            raise NotPlainError(
                "an accuracy without a `threshold`, of targets that are no class numbers"
            )
        self._add_score(names[1], keys, formula)

    def _score(self, arguments: Arguments) -> None:
        name, formula = scores.read(arguments)
        self._add_score(name, self._keys(arguments), formula)

    def _add_score(self, name: str, keys: tuple[str, str], formula: scores.Formula) -> None:
        recipe = self._recipe
        if any(it.name == name for it in recipe.scores):
            raise NotPlainError("two metrics of one name")
        if formula.needs_labels and recipe.holds_no_labels(keys[1]):
            raise NotPlainError("precision, recall or F1 of targets that are no class numbers")
        weighs = {"weigh_by_size": True} if formula.is_of_batches and recipe.weighs_batches else {}
        start = formula.settings.get("prefix", name)
        names = tuple(start + it for it in formula.endings)
        recipe.scores.append(Score(name, *keys, formula.kind, formula.settings | weighs, names))

    # Optimization

    def _optimizer(self, arguments: Arguments) -> None:
        if (optimization := self._recipe.optimization) is None:
            raise NotPlainError("an OptimizerCallback without a single optimizer")
        losses = [it.name for it in self._recipe.losses]
        named = arguments.take("metric_key", "loss_key", default="loss")
        optimization.loss = losses[0] if self._quirk("averages_losses") and losses else named
        period = arguments.take("accumulation_steps")
        optimization.accumulation = max(period - self._quirk("accumulation_shortfall", 0), 1)
        by_default = self._generation == 19 or self._quirk("decouples_weight_decay")
        optimization.decouples_decay = arguments.take("decouple_weight_decay", default=by_default)
        arguments.take("use_fast_zero_grad", "xla_barrier")
        self._clip(arguments, each_backward=self._generation == 21)

    def _backward_pass(self, arguments: Arguments) -> None:
        if self._backward is not None:
            raise NotPlainError("several BackwardCallbacks")
        self._backward = arguments.take("metric_key")
        arguments.take("log_gradient")
        self._clip(arguments, each_backward=True)

    def _clip(self, arguments: Arguments, each_backward: bool) -> None:
        options = dict(arguments.take("grad_clip_params", default={}))
        options = with_clip_function(options) if self._generation < 21 else options
        function = options.pop("func", None) or arguments.take("grad_clip_fn")
        if function is None or (optimization := self._recipe.optimization) is None:
            return
        if isinstance(function, Part):
            options, function = function.arguments | options, function.path
        module, _, name = str(function).rpartition(".")
        algorithm, limit = _CLIPS.get(name.rstrip("_"), (None, None))
        is_torchs = module in ("", "torch.nn.utils", "torch.nn.utils.clip_grad")
        is_usual = options.pop("norm_type", 2) == 2 and options.keys() == {limit} and options[limit]
        if not (is_torchs and is_usual) or optimization.clip:
            raise NotPlainError("clipping other than once, by the 2-norm or by value")
        each_group = self._generation < 21 and algorithm == "norm"
        optimization.clip = Clip(algorithm, options[limit], each_group, each_backward)

    def _schedule(self, arguments: Arguments) -> None:
        part = self._scheduler
        if part is None or not part.is_a(LRScheduler) or self._recipe.schedule:
            raise NotPlainError("a schedule other than one scheduler class, stepped once")
        mode = arguments.take("mode", default="batch" if part.is_a(BatchScheduler) else "epoch")
        metric = arguments.take("reduce_metric", "reduced_metric", "metric_key")
        schedule = self._recipe.schedule = Schedule(part, {"batch": "step"}.get(mode, mode))
        if part.is_a(ReduceLROnPlateau):
            fallback = self._quirk("plateau_metric", None) or (self._main and self._main.metric)
            schedule.watch = self._watch(arguments, metric or fallback, minimize=True)
        arguments.take("loader_key")
        if mode == "batch":
            is_unsorted = self._quirk("callbacks_sorted_by", "runner") != "runner"
            if is_unsorted and "OptimizerCallback" not in self.seen:
                raise NotPlainError("a scheduler that is stepped before its optimizer")
            schedule.steps_on_validation = self._quirk("batch_scheduler_steps_on_validation")
            if part.is_a(OneCycleLRWithWarmup):
                if self._generation > 20:
                    raise NotPlainError("OneCycleLRWithWarmup, whose position 21.x and 22.x shift")
                schedule.epochs_ahead = self._quirk("one_cycle_epochs_ahead", 0)

    # Decisions

    def _early_stopping(self, arguments: Arguments) -> None:
        minimize, margin = arguments.take("minimize"), arguments.take("min_delta")
        watch = self._watch(arguments, arguments.take("metric", "metric_key"), minimize)
        tolerates = self._quirk("maximising_tolerates_drop") and not minimize
        stop = Stop(
            watch,
            arguments.take("patience"),
            -margin if tolerates else margin,
            first_is_bad=self._quirk("first_epoch_can_be_bad") and not tolerates and margin > 0,
            ties_are_progress=tolerates or margin == 0,
        )
        self._recipe.stops.append(stop)

    def _checkpoint(self, arguments: Arguments) -> None:
        arguments.take("logdir", "use_runner_logdir", "use_logdir_postfix", "mode")
        arguments.take("metric_filename", "metrics_filename", "save_last", "save_best")
        watch, count = self._main, arguments.take("save_n_best", "topk")
        if self._generation > 20:
            metric, minimize = arguments.take("metric_key"), arguments.take("minimize")
            watch = None
            if metric is not None:
                minimize = is_minimized(metric) if minimize is None else minimize
                watch = self._watch(arguments, metric, minimize, otherwise="valid")
            arguments.take("loader_key")
        self.numbers_files &= count != 0
        if watch is None:
            self._recipe.latest = max(count, self._recipe.latest)
        else:
            self._recipe.kept[watch] = max(count, self._recipe.kept.get(watch, 1))
        best = "best" if arguments.take("load_best_on_end") else None
        loads = {
            "start": arguments.take("load_on_stage_start"),
            "end": arguments.take("load_on_stage_end", default=best),
        }
        for moment, source in loads.items():
            if isinstance(source, Mapping) and source.keys() == {"model"}:
                source = source["model"]
            if source is not None:
                self.loads[moment] = source


_READERS: dict[str, Callable[[CallbackReader, Arguments], None]] = {
    "CriterionCallback": CallbackReader._criterion,
    "CriterionAggregatorCallback": CallbackReader._aggregation,
    "MetricAggregationCallback": CallbackReader._aggregation,
    "AccuracyCallback": CallbackReader._accuracy,
    **dict.fromkeys(scores.CALLBACKS, CallbackReader._score),
    "BackwardCallback": CallbackReader._backward_pass,
    "OptimizerCallback": CallbackReader._optimizer,
    "SchedulerCallback": CallbackReader._schedule,
    "EarlyStoppingCallback": CallbackReader._early_stopping,
    "CheckpointCallback": CallbackReader._checkpoint,
}


def in_running_order(parts: list[Part], project: LegacyProject) -> list[Part]:
    """Losses before their sums, where the release sorted its callbacks."""
    if getattr(project.release.quirks, "callbacks_sorted_by", "runner") != "runner":
        return parts
    return sorted(parts, key=lambda it: it.name != "CriterionCallback")
