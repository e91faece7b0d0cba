"""The statements that change weights and rates, or the Trainer's settings that do."""

import functools
import inspect
from typing import Any

from torch.optim.lr_scheduler import ReduceLROnPlateau

from bridge.descriptions.optimization import Optimization, SchedulerStep, SoftUpdate
from bridge.migration.draft import NotPlainError
from bridge.migration.generating.form import RATE_NAME, clip_limit, is_one_cycle, running_code
from bridge.migration.generating.losses import loss_named
from bridge.migration.generating.writer import Writer, indented, item
from bridge.migration.observing.definitions import place_of
from bridge.migration.observing.recipe import Listener, by_key
from bridge.migration.rendering import literal

_BEFORE_STEP = "on_before_optimizer_step(self, optimizer)"
_CLIPPING = (
    "configure_gradient_clipping(self, optimizer, gradient_clip_val=None, "
    "gradient_clip_algorithm=None)"
)
_CLIP_EACH_GROUP = [
    '"""Each group is clipped by its own norm. Delete this to clip them as a whole."""',
    'if gradient_clip_val and gradient_clip_algorithm != "value":',
    "    for group in optimizer.param_groups:",
    '        nn.utils.clip_grad_norm_(group["params"], gradient_clip_val)',
    "else:",
    "    self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)",
]


class Training:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._recipe = writer, writer.recipe
        self._schedule: list[str] = []
        self._resets: list[str] = []
        self._reports_rates = any(map(RATE_NAME.search, writer.texts))
        has_events = writer.form.has_events
        self._event, self._when = ("batch_end", [writer.trains]) if has_events else ("train", [])
        self.loss = ""
        """Under automatic optimisation, what `training_step` returns."""

    def add_optimization(self, listener: Listener, own: Optimization) -> None:
        writer = self._writer
        if writer.keeps_losses_apart:
            writer.add("batch_start", "runner.loss = None", of=listener)
        loss = loss_named(writer, own.loss, own.averages_losses) if own.backpropagates else ""
        if own.logs_loss_as is not None:
            writer.add("batch_end", *writer.put(own.logs_loss_as, loss), of=listener)
        if not self._recipe.trains:
            return
        if own.steps:
            self._add_decay(own)
        if writer.form.is_automatic:
            self._leave_to_lightning(own, loss)
        else:
            writer.add(
                self._event, *self._by_hand(listener, own, loss), of=listener, when=self._when
            )
        if own.rates and self._reports_rates:
            rates = f"rates_of({self._optimizer(own.optimizer_key)}, {literal(own.rates.suffix)})"
            for scope in own.rates.scopes:
                writer.add(f"{scope}_end", f"runner.{scope}_metrics.update({rates})", of=listener)

    def _optimizer(self, key: str | None) -> str:
        return _member("self.optimizers()", self._recipe.optimizer, key)

    def _add_decay(self, own: Optimization) -> None:
        writer, optimizer = self._writer, self._optimizer(own.optimizer_key)
        groups = _chosen(self._recipe.optimizer, own.optimizer_key).param_groups
        decays = (
            any(group.get("weight_decay") for group in groups) or "weight_decay" in writer.texts
        )
        if own.decay == "by_optimizer" or not (decays or writer.handover.may_decay):
            return
        first = ", of_first_group=True" * (own.decay == "decoupled_by_first_group")
        writer.add("epoch_start", f"take_weight_decay({optimizer}{first})")
        writer.add("epoch_end", f"return_weight_decay({optimizer})")
        writer.methods[_BEFORE_STEP] = ["decay_weights(optimizer)"]

    def _leave_to_lightning(self, own: Optimization, loss: str) -> None:
        writer = self._writer
        if loss:
            self.loss = "trained" if writer.form.has_events else loss
        if loss and writer.form.has_events:
            writer.add("batch_end", f"trained = {loss} if {writer.trains} else None")
        if own.clip is not None:
            algorithm = "norm" if "norm" in own.clip.function.__name__ else "value"
            writer.trainer["gradient_clip_val"] = clip_limit(own)
            writer.trainer["gradient_clip_algorithm"] = algorithm
            has_groups = len(self._recipe.optimizer.param_groups) > 1 or writer.handover.is_script
            if own.clip.covers == "each_group" and has_groups:
                writer.methods[_CLIPPING] = _CLIP_EACH_GROUP

    def _by_hand(self, listener: Listener, own: Optimization, loss: str) -> list[str]:
        writer, model = self._writer, item("self.model", own.model_key)
        lines = [f"self.manual_backward({loss})"] if own.backpropagates else []
        clip = self._clip(listener, own, model)
        if own.logs_norm_as in writer.texts and (own.clip or not own.steps):
            norm = f"gradient_norm(self.trainer, {model}.parameters())"
            lines.append(f"{item(writer.metrics, own.logs_norm_as)} = {norm}")
        if own.clip and own.clip.each_backward:
            lines, clip = [*lines, *clip], []
        if not own.steps:
            return lines
        step = [f"optimizer = {self._optimizer(own.optimizer_key)}", *clip, "optimizer.step()"]
        step.append(f"{model if own.clears == 'model' else 'optimizer'}.zero_grad()")
        if own.weight_limit is not None:
            limit = writer.setting("weight_limit", "float", own.weight_limit)
            step += [
                "for weight in parameters_of(optimizer):",
                f"    weight.data.clamp_(-{limit}, {limit})",
            ]
        if own.batches_per_step == 1:
            return [*lines, *step]
        period = writer.setting("accumulation_steps", "int", own.batches_per_step)
        count = period.replace("hparams.accumulation_steps", "accumulated")
        writer.init.append(f"{count} = 0")
        if not writer.form.has_events:
            carrying = '"""What has accumulated carries over into the next epoch."""'
            writer.methods["on_validation_model_zero_grad(self)"] = [carrying]
        return [*lines, f"{count} += 1", f"if {count} % {period} == 0:", *indented(step)]

    def _clip(self, listener: Listener, own: Optimization, model: str) -> list[str]:
        if own.clip is None:
            return []
        if (limit := clip_limit(own)) is None:
            function = functools.partial(own.clip.function, **own.clip.arguments)
            clip, last = self._writer.held(f"clip_of_{listener.name}", function), ""
        else:
            clip = f"nn.utils.{own.clip.function.__name__}"
            last = f", {self._writer.setting('gradient_clip_val', 'float', limit)}"
        covered = {"each_group": 'group["params"]', "optimizer": "parameters_of(optimizer)"}
        parameters = covered.get(own.clip.covers, f"{model}.parameters()")
        line = f"clip_gradients(self.trainer, {clip}, {parameters}{last})"
        by_group = own.clip.covers == "each_group"
        return ["for group in optimizer.param_groups:", f"    {line}"] if by_group else [line]

    def add_scheduler_step(self, listener: Listener, own: SchedulerStep) -> None:
        if not self._recipe.trains:
            return
        writer, real = self._writer, _chosen(self._recipe.scheduler, own.scheduler_key)
        scheduler = _member("self.lr_schedulers()", self._recipe.scheduler, own.scheduler_key)
        by_batch, monitor = own.interval == "batch", ""
        if own.may_run_out:
            raise NotPlainError(
                "a `OneCycleLR` that validation batches use up, unless the run stops early",
                advice="Size it for the batches of all loaders, and migrate again.",
            )
        if by_batch and isinstance(real, ReduceLROnPlateau):
            raise NotPlainError(
                "a `ReduceLROnPlateau` that steps per batch",
                advice="Step it per epoch, and migrate again.",
            )
        if isinstance(real, ReduceLROnPlateau):
            monitor = writer.setting("scheduler_monitor", "str", writer.monitor(own.watch)[0])
        if by_batch and is_one_cycle(real):
            self._lay_cycle_over_batches(listener, own, scheduler)
        steps_always = by_batch and own.steps_on_validation
        if steps_always and not writer.form.has_events:
            writer.trainer["steps_scheduler_in_validation"] = list(
                by_key(self._recipe.scheduler).values()
            ).index(real)
        if writer.form.is_automatic:
            interval = writer.setting("scheduler_interval", "str", "step" if by_batch else "epoch")
            self._schedule = [f'"interval": {interval}', *[f'"monitor": {monitor}'] * bool(monitor)]
            return
        lines = [f"{scheduler}.step()"]
        if monitor and writer.form.has_events:
            lines = [
                f"if (score := {writer.run}.score({monitor})) is not None:",
                f"    {scheduler}.step(score)",
            ]
        elif monitor:
            lines = [f"{scheduler}.step(self.trainer.callback_metrics[{monitor}])"]
        if self._reports_rates and own.rate_suffix is not None:
            by_loader = writer.layout.style == "shared_batch"
            target = "batch_metrics" if by_batch else "epoch_metrics" + '["_epoch_"]' * by_loader
            rates = f"rates_of({scheduler}.optimizer, {literal(own.rate_suffix)})"
            lines.append(f"runner.{target}.update({rates})")
        if by_batch:
            writer.add(self._event, *lines, of=listener, when=() if steps_always else self._when)
        else:
            writer.add("epoch_end", *lines, of=listener)

    def _lay_cycle_over_batches(
        self, listener: Listener, own: SchedulerStep, scheduler: str
    ) -> None:
        """Such a schedule is given in epochs."""
        writer = self._writer
        self._resets.append(f"{item('scheduler', own.scheduler_key)}.reset()")
        ahead = f" + {own.cycle_epochs_ahead}" * bool(own.cycle_epochs_ahead)
        position = f"self.current_epoch{ahead}"
        if own.cycle_position == "batches_done":
            position = f'{writer.run}.counts["stage_batches"]'
        if writer.form.has_events:
            line = f"{scheduler}.recalculate(len({writer.run}.loader), {position})"
            writer.add("loader_start", line, of=listener, when=self._when)
        else:
            writer.add(
                "epoch_start",
                f"{scheduler}.recalculate(len(self.trainer.train_dataloader), {position})",
            )

    def add_soft_update(self, listener: Listener, own: SoftUpdate) -> None:
        writer = self._writer
        models = f"{item('self.model', own.target)}, {item('self.model', own.source)}"
        line = f"soft_update({models}, {writer.setting('tau', 'float', own.tau)})"
        if not self._recipe.trains:
            return
        if own.moment.startswith("epoch"):
            writer.add(own.moment, line, of=listener)
        elif own.moment == "batch_start":
            writer.add(own.moment, line, of=listener, when=[writer.trains])
        else:
            writer.add(self._event, line, of=listener, when=self._when)

    def finish(self) -> None:
        writer, recipe = self._writer, self._recipe
        if not (recipe.trains or (writer.form.adapts and recipe.optimizer)):
            return
        if not writer.form.is_automatic:
            writer.init.append("self.automatic_optimization = False")
        for optimizer in by_key(recipe.optimizer).values():
            if not inspect.signature(optimizer.step).parameters:
                kind = type(optimizer)
                raise NotPlainError(
                    f"`{kind.__name__}`, whose `step` takes no closure",
                    place_of(kind),
                    "Give `step` the parameter `closure=None`.",
                )
        calls_backward = any("backward" in own.usage.names for own in running_code(recipe))
        if calls_backward and "engine.backward" not in writer.paths:
            writer.methods[_BEFORE_STEP].insert(0, "average_gradients(self.trainer, optimizer)")
        built = writer.parts.optimizers(writer)
        writer.methods["configure_optimizers(self)"] = [
            *built,
            *self._loading(),
            *self._resets,
            self._returned(),
        ]

    def _loading(self) -> list[str]:
        lines = []
        for part in ("optimizer", "scheduler"):
            path, members = (
                self._writer.handover.at_start.get(part),
                by_key(getattr(self._recipe, part)),
            )
            if path and members:
                source = self._writer.setting(f"{part}_state_from", "str", path)
                lines += [
                    f"load_{part}({item(part, key)}, {source}, {index})"
                    for index, key in enumerate(members)
                ]
        return (
            ['if self.trainer.state.fn == "fit" and not self.trainer.ckpt_path:', *indented(lines)]
            if lines
            else []
        )

    def _returned(self) -> str:
        recipe = self._recipe
        if recipe.scheduler is None and not isinstance(recipe.optimizer, dict):
            return "return optimizer"
        if self._writer.form.is_automatic:
            schedule = ", ".join(['"scheduler": scheduler', *self._schedule])
            return f'return {{"optimizer": optimizer, "lr_scheduler": {{{schedule}}}}}'
        lists = [
            f"list({name}.values())" if isinstance(part, dict) else f"[{name}]"
            for name, part in (("optimizer", recipe.optimizer), ("scheduler", recipe.scheduler))
            if part
        ]
        return f"return {', '.join(lists)}"


def _chosen(component: Any, key: str | None) -> Any:
    members = by_key(component)
    return members[key] if key in members else next(iter(members.values()))


def _member(every: str, component: Any, key: str | None) -> str:
    """Lightning hands out one alone, and several in a list."""
    keys = list(by_key(component))
    return every if len(keys) == 1 else f"{every}[{keys.index(key)}]"
