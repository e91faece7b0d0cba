"""Goes through a recipe's callbacks in their order, and adds the statements of each."""

from collections.abc import Iterable

from bridge.descriptions.batches import Aggregation, BatchTransform, Loss, Mixing
from bridge.descriptions.decisions import (
    Averaging,
    BestWeights,
    Checkpoints,
    EarlyStop,
    Observer,
    Predictions,
    Resume,
    Validation,
)
from bridge.descriptions.flow import LoaderPeriods
from bridge.descriptions.metrics import Metric
from bridge.descriptions.optimization import Optimization, SchedulerStep, SoftUpdate
from bridge.migration.draft import NotPlainError
from bridge.migration.generating import decisions, lookups, losses, stops, tools
from bridge.migration.generating.adapter import EVENTS, Adapter
from bridge.migration.generating.form import periods_of, running_code
from bridge.migration.generating.metrics import Metrics
from bridge.migration.generating.optimization import Training
from bridge.migration.generating.own_loggers import OwnLoggers
from bridge.migration.generating.restarts import Restart, add_restart
from bridge.migration.generating.rewritten import Rewritten
from bridge.migration.generating.writer import Writer, item
from bridge.migration.observing.recipe import Listener, Own, by_key
from bridge.migration.rendering import literal
from bridge.releases import current

_STARTS, _ENDS = EVENTS[::2], EVENTS[1::2]
_JUDGED = ("is_best", "valid_values", "best_main_metric_value", "is_best_valid", "valid_metrics")
_ADVICE = {
    "CheckRun": "Migrate without it, and give the new project `--trainer.fast_dev_run 3`.",
    "Overfit": "Migrate without it, and give the new project `--trainer.overfit_batches 1`.",
}


class Events:
    def __init__(self, writer: Writer, adapter: Adapter) -> None:
        self._writer, self._adapter, self._recipe = writer, adapter, writer.recipe
        self.training, self.metrics = Training(writer), Metrics(writer)
        self._has_loaded = False

    def add_all(self) -> None:
        writer, listeners = self._writer, self._recipe.listeners
        loggers = [listener for listener in listeners if listener.is_logger]
        own_loggers = OwnLoggers(writer)
        lookups.offer_callbacks(writer)
        lookups.offer_boards(writer)
        self._add_first()
        own_loggers.add_start()
        self._add_runners(_STARTS)
        for listener in loggers:
            self._add_own(listener, _STARTS)
        for listener in listeners:
            tools.check_phases(listener)
            if listener.own is None:
                self._add_built_in(listener)
            elif isinstance(listener.description, Aggregation):
                self._add_own_total(listener, listener.description)
            elif not listener.is_logger:
                self._add_own(listener, EVENTS)
        self._add_last()
        for listener in loggers:
            self._add_own(listener, _ENDS)
        self._add_runners(_ENDS)
        own_loggers.add_ends()
        self._add_exception()
        stops.add_leaving(writer)
        self._add_loading()
        self.metrics.finish()
        self.training.finish()
        if not (writer.form.adapts or self._recipe.lightning_callbacks):
            self._check_monitors()

    def _add_built_in(self, listener: Listener) -> None:
        writer, own = self._writer, listener.description
        if listener.gates and isinstance(
            own, Checkpoints | BestWeights | EarlyStop | LoaderPeriods | Averaging | Validation
        ):
            raise NotPlainError(f"the control flow around `{listener.name}`")
        match own:
            case Rewritten():
                own.write(writer, listener)
            case Loss():
                losses.add_loss(writer, listener, own)
            case Aggregation():
                losses.add_aggregation(writer, listener, own)
            case Mixing():
                losses.add_mixing(writer, listener, own)
            case BatchTransform():
                losses.add_transform(writer, listener, own)
            case Metric():
                self.metrics.add(listener, own)
            case Predictions():
                self.metrics.add_predictions(listener, own)
            case Optimization():
                self.training.add_optimization(listener, own)
            case SchedulerStep():
                self.training.add_scheduler_step(listener, own)
            case SoftUpdate():
                self.training.add_soft_update(listener, own)
            case _ if isinstance(own, tools.TOOLS):
                tools.add_tool(writer, listener, own)
            case Checkpoints() | BestWeights():
                self._add_saver(own)
            case Restart() if self._is_judged():
                raise NotPlainError("`resume`, beside code that asks for the best epoch")
            case Restart():
                add_restart(writer, own)
            case LoaderPeriods() if writer.form.adapts:
                self._add_stand_ins()
            case Averaging() if writer.form.adapts:
                writer.add(
                    "batch_end", "runner.batch_metrics = numbers_among(runner.batch_metrics)"
                )
                self._add_means("loader_end")
            case Validation() if self._is_judged():
                writer.add("epoch_end", "runner.judge_epoch()")
            case EarlyStop() | LoaderPeriods() | Observer() | Resume():
                pass
            case _:
                name, advice = type(listener.callback).__name__, _ADVICE.get(type(own).__name__)
                raise NotPlainError(f"`{name}`", **{"advice": advice} if advice else {})

    # The user's code

    def _add_own(self, listener: Listener, events: Iterable[str]) -> None:
        if listener.own is not None:
            target = item("self.callbacks", listener.name)
            when = ["self.trainer.is_global_zero"] * listener.is_main_rank_only
            for event, method in self._heard_by(listener.own, events):
                self._writer.add(event, f"{target}.{method}(runner)", of=listener, when=when)

    def _add_own_total(self, listener: Listener, own: Aggregation) -> None:
        """The listener's callback is the user's function of the metrics and the runner."""
        writer, factor = self._writer, ""
        if own.multiplier != 1:
            factor = f" * {writer.entry('loss_weights', own.name, own.multiplier)}"
        for scope in own.scopes:
            metrics = f"runner.{scope}_metrics"
            value = f"{item('self.callbacks', listener.name)}({metrics}, runner){factor}"
            lines = [f"{item(metrics, own.name)} = float({value})"]
            if scope == "batch":
                lines = losses.put_loss(writer, own.name, own.name, value)
            writer.add(f"{scope}_end", *lines, of=listener)

    def _add_runners(self, events: Iterable[str]) -> None:
        own = self._recipe.own_runner
        if own and own in running_code(self._recipe) and self._writer.layout.runner_hears_events:
            for event, method in self._heard_by(own, events):
                self._writer.add(event, f"runner.{method}(runner)")

    def _add_exception(self) -> None:
        """The built-in callback that raised it again was the last to hear of it."""
        style = self._writer.layout.style
        if style == "metric_manager" and not current(19).quirks.has_exception_event:
            return
        self._add_runners(["exception"] * (style == "flat_metrics"))
        for listener in self._recipe.listeners:
            if isinstance(own := listener.description, Observer) and own.role == "errors":
                break
            self._add_own(listener, ["exception"])
        self._add_runners(["exception"] * (style == "shared_batch"))

    def _heard_by(self, own: Own, events: Iterable[str]) -> list[tuple[str, str]]:
        layout, base = self._writer.layout, self._adapter.class_for(own) or "Callback"
        names = dict(zip(EVENTS[:2], layout.stage_events, strict=True))
        pairs = [(event, names.get(event, f"on_{event}")) for event in events]
        ends_run = own is self._recipe.own_runner or layout.run_end_event
        if ends_run and not self._writer.handover.is_followed and "stage_end" in dict(pairs):
            pairs.append(("stage_end", "on_experiment_end"))
        heard = {*own.methods, *vars(own.instance), *self._adapter.events_of(base)}
        return [(event, method) for event, method in dict.fromkeys(pairs) if method in heard]

    # What the runner itself did

    def _is_judged(self) -> bool:
        reads = any(name in path for path in self._writer.paths for name in _JUDGED)
        return reads and self._recipe.plan.main_metric is not None

    def _add_first(self) -> None:
        writer, seeding = self._writer, self._recipe.plan.seeding
        if not writer.form.has_events:
            return
        if seeding.first_epoch is not None:
            writer.add("loader_start", "quirks.reseed(self.trainer)")
        if writer.layout.means_published in ("before", "twice") or not self._averages_late():
            writer.add("loader_end", f"{writer.run}.publish_means()")
        if writer.keeps_losses_apart and self._is_judged():
            writer.add("epoch_end", "runner.metrics.judge_epoch()")

    def _averages_late(self) -> bool:
        """The user's code runs before the means are there, and its batch metrics join them."""
        return self._writer.form.adapts and self._writer.layout.style != "shared_batch"

    def _add_last(self) -> None:
        writer = self._writer
        if writer.keeps_losses_apart:
            if any(text.startswith("_base/") for text in writer.texts) and self._recipe.optimizer:
                for key in by_key(self._recipe.optimizer):
                    optimizer = item("runner.optimizer", key)
                    rates = f"rates_of({optimizer}, {literal('' if key is None else f'/{key}')})"
                    values = f'{{f"_base/{{name}}": rate for name, rate in {rates}.items()}}'
                    writer.add("batch_end", writer.put_all(values))
            self._add_means("loader_end" if writer.layout.means_published != "before" else None)
        elif writer.form.has_events and not writer.form.adapts:
            self._add_means(None)

    def _add_means(self, publishing: str | None) -> None:
        writer = self._writer
        weight = f"weight={writer.run}.batch_size" * writer.layout.counts_real_samples
        writer.add("batch_end", f"{writer.run}.add_to_means({weight})")
        if publishing:
            writer.add(publishing, f"{writer.run}.publish_means()")

    # Checkpoints

    def _add_stand_ins(self) -> None:
        """The user's code finds the worst score in an epoch without validation."""
        writer = self._writer
        for monitor, mode in decisions.monitors(writer):
            loader, _, name = monitor.partition("/")
            if loader in periods_of(self._recipe):
                worst = "math.inf" if mode == "min" else "-math.inf"
                line = f"{writer.run}.set_score({literal(loader)}, {literal(name)}, {worst})"
                writer.add(
                    "epoch_end",
                    line,
                    when=[f"{literal(loader)} not in self.trainer.datamodule.due()"],
                )

    def _add_saver(self, own: Checkpoints | BestWeights) -> None:
        writer = self._writer
        if isinstance(own, Checkpoints) and own.resume:
            raise NotPlainError("`resume`", advice=RESUMING)
        if isinstance(own, Checkpoints) and own.at_start:
            self._add_loading()
        writer.has_saved = writer.form.adapts and self._recipe.trains
        is_seen = writer.form.has_events or writer.handover.is_script
        if is_seen and self._recipe.trains and own.watch and ends_on_best(own):
            path = writer.setting("ends_on", "str", decisions.best_file(writer, own.watch))
            writer.add("stage_end", f"load_weights(self.model, {path})")

    def _add_loading(self) -> None:
        writer, sources = self._writer, self._writer.handover.at_start
        if self._has_loaded:
            return
        self._has_loaded = True
        for part in ("model", "criterion"):
            if part in sources:
                path = writer.setting(f"{part}_from", "str", sources[part])
                lines = (
                    f"require_stage_before(self.trainer, {path})",
                    f'load_weights(self.{part}, {path}, "{part}")',
                )
                writer.add("stage_start", *lines, when=["not self.trainer.ckpt_path"])

    def _check_monitors(self) -> None:
        writer = self._writer
        watched = [monitor for monitor, _ in decisions.monitors(writer)]
        watched += [
            value
            for name, value in writer.arguments.items()
            if name.startswith("scheduler_monitor")
        ]
        may_be_any = any(own.formula.code for _, own in self._recipe.described(Metric))
        patterns = [name.removesuffix("NN") for name in writer.known if name.endswith("NN")]
        for name in (monitor.partition("/")[2] for monitor in watched):
            if not (name in writer.known or may_be_any or name.startswith(tuple(patterns))):
                raise NotPlainError(f"deciding by `{name}`, which the new project would not log")


RESUMING = "Migrate without it, and convert the file with `--checkpoint`."


def ends_on_best(own: Checkpoints | BestWeights) -> bool:
    return isinstance(own, BestWeights) or bool(
        own.at_end and own.at_end.sources.get("model") == "best"
    )
