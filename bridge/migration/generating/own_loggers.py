"""The statements that tell the user's own loggers of a 21.x or 22.x run what Catalyst told them."""

from bridge.migration.generating.writer import Writer, item
from bridge.migration.rendering import literal
from bridge.releases import current


class OwnLoggers:
    def __init__(self, writer: Writer) -> None:
        self._writer, layout = writer, writer.layout
        self._has_stages = layout.stage_events[0] == "on_stage_start"
        listeners = writer.recipe.listeners if layout.style == "shared_batch" else ()
        names = {id(one.callback): one.name for one in listeners if one.is_logger}
        held = writer.recipe.state.loggers.items() if names else ()
        self._names = {key: names[id(logger)] for key, logger in held if id(logger) in names}

    def add_start(self) -> None:
        if not self._names:
            return
        writer = self._writer
        pairs = (
            f"{literal(key)}: {item('self.callbacks', name)}" for key, name in self._names.items()
        )
        writer.init.append(f"self.run.own_loggers = {{{', '.join(pairs)}}}")
        if self._has_stages:
            writer.init.append(f"self.run.run_key = {literal(str(writer.recipe.state.run_key))}")
        for scope in (', scope="experiment"', ', scope="stage"') if self._has_stages else ("",):
            self._tell("stage_start", f'"log_hparams", hparams=runner.hparams{scope}')

    def add_ends(self) -> None:
        if not self._names:
            return
        metrics = {
            "batch": "runner.batch_metrics",
            "loader": "runner.mean_of_ranks(runner.loader_metrics)",
            "epoch": "runner.epoch_metrics",
        }
        for scope, values in metrics.items():
            self._tell(f"{scope}_end", f'"log_metrics", metrics={values}, scope="{scope}"')
        self._tell("epoch_end", '"flush_log"')
        closing = ['"flush_log"', '"close_log"']
        if self._has_stages and current(21).quirks.closes_logs_by_scope:
            closing = ['"close_log", scope="stage"', closing[0], '"close_log", scope="experiment"']
        for arguments in closing:
            self._tell("stage_end", arguments)

    def _tell(self, event: str, arguments: str) -> None:
        self._writer.add(event, f"runner.tell_loggers({arguments})")
