"""Runs a notebook's cells on IPython, in this process and without Jupyter."""

import io
import sys
import tempfile
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from IPython.core.compilerop import CachingCompiler
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from bridge.errors import BridgeError
from bridge.libraries.explaining import explain
from bridge.notices import notify


class _CellCompiler(CachingCompiler):
    """Gives code the name of its cell, for tracebacks."""

    place = ""

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        name = self.place
        self.place = f"{name}+"  # the code that a magic such as `%%time` runs from this cell
        return name


class _Shell(InteractiveShell):
    """Keeps an error where a kernel would show it, since magics such as `%run` raise none."""

    error: BaseException | None = None
    place = ""

    def showtraceback(self, exc_tuple: Any = None, *_: Any, **__: Any) -> None:
        self.error = self.error or (exc_tuple or sys.exc_info())[1]

    def showsyntaxerror(self, *_: Any, **__: Any) -> None:
        self.showtraceback()

    def showindentationerror(self) -> None:
        self.showtraceback()

    def enable_gui(self, gui: Any = None) -> None:
        """There are no windows."""

    def enable_matplotlib(self, gui: Any = None) -> Any:
        return super().enable_matplotlib("inline")

    def system(self, cmd: str) -> None:
        """As in Jupyter, a command that fails does not stop the notebook."""
        sys.stdout.flush()
        self.system_piped(cmd)
        if status := self.user_ns["_exit_code"]:
            notify(f"{self.place}: a shell command ended with status {status}")

    def ask_exit(self) -> NoReturn:
        raise SystemExit


def run_cells(notebook: Path, cells: Mapping[int, str]) -> None:
    """Run them in order, up to the first that fails."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a kernel can print any text, in any locale
        sys.stdout.reconfigure(errors="backslashreplace")
    with tempfile.TemporaryDirectory(prefix="bridge-") as profile:
        config = Config({"HistoryManager": {"enabled": False}})
        shell = _Shell.instance(config=config, ipython_dir=profile, compiler_class=_CellCompiler)
        for number, code in cells.items():
            shell.place = shell.compile.place = f"{notebook}:cell {number}"
            result = shell.run_cell(code, store_history=True)
            if error := shell.error or result.error_before_exec or result.error_in_exec:
                _fail(error, shell.place)


def _fail(error: BaseException, place: str) -> NoReturn:
    if isinstance(error, UsageError):  # such as an unknown magic
        error = BridgeError(str(error))
    if isinstance(error, BridgeError):
        error.where = error.where or place
    if isinstance(error, BridgeError | KeyboardInterrupt | SystemExit):
        raise error
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("IPython."):
        frames = frames.tb_next
    # Python's own report would look for the cells' lines on the disk.
    traceback.print_exception(type(error), error, frames)
    explain(error)
    raise SystemExit(f"bridge: error: {place} failed")
