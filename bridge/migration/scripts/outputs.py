"""Where a script's Trainer writes: its checkpoints, Catalyst's `.pth` files and its loggers."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bridge.descriptions.decisions import Checkpoints
from bridge.migration.draft import NotPlainError
from bridge.migration.generating import Call, Handover, Writer, written_as
from bridge.migration.observing.recipe import Listener, Recipe
from bridge.migration.scripts.layout import constant
from bridge.migration.scripts.settings import Context, Settings
from bridge.migration.scripts.sites import Given, Site
from bridge.migration.scripts.weight_files import weight_writer

_LOGGERS = "lightning.pytorch.loggers"


def code(text: str) -> str:
    """A value that is written as this expression."""
    return written_as(text, text)


@dataclass
class ScriptHandover(Handover):
    """`logdir` is the variable that holds the folder of the checkpoints."""

    is_script: bool = True

    def checkpoint(self, name: str) -> str:
        return code(f'f"{{{self.logdir}}}/{name}.ckpt"')

    @property
    def folder(self) -> str:
        return code(self.logdir)


class Outputs:
    def __init__(
        self, site: Site, recipe: Recipe, settings: Settings, logdir: Given | None
    ) -> None:
        self._site, self._recipe, self._settings, self._logdir = site, recipe, settings, logdir
        savers = recipe.described(Checkpoints) if recipe.trains else ()
        folders = ((own, self._folder_of(listener, own)) for listener, own in savers)
        self._savers = [(own, folder) for own, folder in folders if folder]
        self.variable = site.file.new_name("checkpoints")

    @property
    def folder(self) -> str:
        """Without a logdir, Catalyst kept the best epoch in memory."""
        return self._savers[0][1] if self._savers else '"lightning_logs/checkpoints"'

    def _folder_of(self, listener: Listener, own: Checkpoints) -> str | None:
        given = self._settings.free.get(id(listener.callback), {}).get("logdir")
        root = given if given and given.value is not None else self._logdir
        if given and given is not root:
            self._settings.fix(given)
        if root is None and own.folder is None:
            return None
        below = os.path.relpath(own.folder, root.value) if root and own.folder else "checkpoints"
        if root is None or below not in (".", "checkpoints"):
            raise NotPlainError("a folder for checkpoints that cannot be traced to an argument")
        if root.is_constant:
            return constant(os.path.normpath(os.path.join(root.value, below)))
        text = self._site.text(root)
        if below == ".":
            return text
        return f'{self._site.file.imported("os")}.path.join({text}, "checkpoints")'

    def savers(self, writer: Writer, generated: list[Call]) -> list[Call]:
        if self._savers:
            return generated
        is_needed = "ends_on" in writer.arguments
        return [one for one in generated if is_needed and "monitor" in one.kwargs]

    def weight_files(
        self, writer: Writer, context: Context, entries: dict[str, Any]
    ) -> Iterator[Call]:
        for own, folder in self._savers:
            place = code(self.variable if folder == self.folder else folder)
            yield weight_writer(writer, own, place, context, entries)

    def loggers(self, generated: list[Call]) -> list[Call]:
        roots = [*(root for _, root in self._local_loggers("TensorboardLogger")), self._logdir]
        boards = [
            Call(f"{_LOGGERS}.TensorBoardLogger", {"name": "tensorboard"}, (code(text),))
            for text in (self._site.text(root) for root in roots[:1] if root)
        ]
        local = ("TensorBoardLogger", "CSVLogger")
        return [*boards, *(one for one in generated if not one.path.endswith(local))]

    def logs_by_loader(self, context: Context) -> Iterator[Call]:
        kinds = {"CSVLogger": "CsvTables"}
        if any("tfevents" in name for name in context.named_files):
            kinds["TensorboardLogger"] = "TensorBoardRuns"
        for old, new in kinds.items() if self._recipe.trains else ():
            for logger, root in self._local_loggers(old):
                below = os.path.relpath(logger.logdir, root.value)
                folder = code(self._site.text(root)), *[below] * (below != ".")
                yield Call(f"{context.package}.results.{new}", {}, folder)

    def _local_loggers(self, kind: str) -> Iterator[tuple[Any, Given]]:
        """Each with the argument that names its folder."""
        for logger in self._recipe.loggers.values():
            root = self._settings.free.get(id(logger), {}).get("logdir", self._logdir)
            if root and type(logger).__name__ == kind:
                yield logger, root

    def tracker_arguments(self, tracker: Any) -> dict[str, Any]:
        given = self._settings.free.get(id(tracker), {})
        return {name: code(self._site.text(one)) for name, one in given.items()}
