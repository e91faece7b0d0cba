"""`bridge run`: a script, module or notebook, with `import catalyst` served by bridge."""

import argparse
import importlib.util
import os
import runpy
import sys
from pathlib import Path
from typing import Any

from bridge.base.secrets import options_in
from bridge.cli import notebook
from bridge.cli.children import serving_children
from bridge.cli.lifetime import add_run_flags, as_a_run
from bridge.cli.options import (
    TRAINER_PREFIX,
    Parser,
    install_release,
    take_trainer_option,
    take_value,
    under_trainer_options,
)
from bridge.compat.detection import Detection, detect_config, detect_scripts
from bridge.compat.detection.code import files_of
from bridge.compat.entry_points import module_of_program
from bridge.config.config import Config
from bridge.errors import BridgeError
from bridge.runtime.checkpoints.trust import trusting_checkpoints
from bridge.runtime.continuing import sources
from bridge.settings import run_settings

SUMMARY = "run a script, module or notebook that imports catalyst"
_CONFIGS = (".yml", ".yaml", ".json")


def main(words: list[str]) -> None:
    options, trainer, arguments = _parse(words)
    if not options.module:
        _check_script(Path(options.script), options.continues)
    release = install_release(options.catalyst, lambda: _detect(options, arguments))
    settings: dict[str, Any] = {"--catalyst": release.name}
    settings |= {f"{TRAINER_PREFIX}{name}": value for name, value in trainer}
    settings |= {"--compile": True} if options.compile else {}
    with (
        run_settings.using(compiles=options.compile),
        serving_children(),
        trusting_checkpoints(options.trust_checkpoints),
        under_trainer_options(trainer),
        as_a_run(options.continues, settings, is_config=False) as run,
    ):
        files = (sources.read(os.path.abspath(path)) for path in _files_to_run(options))
        texts = sorted(text for source in files for text in source.texts)
        run.begin(words, arguments, [*(value for _, value in options_in(arguments)), *texts])
        if options.module:
            _run_module(options.module, arguments)
        elif _is_notebook(script := Path(options.script)):
            _begin_as_python_would(script.resolve().parent, [str(script), *arguments])
            notebook.run(script, release)
        else:
            _run_script(script, arguments)


def _parse(words: list[str]) -> tuple[argparse.Namespace, list[Any], list[str]]:
    """Return bridge's options, the Trainer's, and the script's own arguments."""
    parser = Parser(
        "run",
        usage="[OPTION...] (SCRIPT | NOTEBOOK | -m MODULE) [ARG...]",
        description=f"{SUMMARY.capitalize()}. Options go before the script.",
    )
    add_run_flags(parser)
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("script", nargs="?", metavar="SCRIPT", help="a .py or .ipynb file")
    target.add_argument("-m", dest="module", metavar="MODULE", help="a module, as for `python -m`")
    ours: list[str] = []
    trainer = []
    rest = list(words)
    while rest:
        word = rest.pop(0)
        if word.startswith(TRAINER_PREFIX):
            trainer.append(take_trainer_option(word, rest))
        else:
            ours += take_value(word, rest) if word in ("--catalyst", "-m") else [word]
            if word.startswith("-m") or not word.startswith("-"):
                break
    return parser.parse_args(ours), trainer, rest


def _detect(options: argparse.Namespace, arguments: list[str]) -> Detection:
    if options.script and _is_notebook(Path(options.script)):
        return notebook.detect(Path(options.script))
    if (options.module or "").partition(".")[0] != "catalyst":
        return detect_scripts(_files_to_run(options))
    flags = dict(options_in(arguments))
    named = (Path(word.rpartition("=")[2]) for word in arguments)
    configs = [path for path in named if path.suffix in _CONFIGS and path.is_file()]
    trains = {"run", "tune"} & {*options.module.split("."), *arguments[:1]}
    if not (trains and configs):
        return detect_scripts([])
    return detect_config(Config(configs), flags.get("expdir"), arguments)


def _is_notebook(script: Path) -> bool:
    return script.suffix.lower() == ".ipynb"


def _files_to_run(options: argparse.Namespace) -> list[Path]:
    if options.module:
        return files_of(f"{options.module}.__main__", [Path()])
    return [Path(options.script), Path(options.script, "__main__.py")]


def _check_script(script: Path, continues: bool) -> None:
    if not script.exists() and (module := module_of_program(str(script))):
        raise BridgeError(
            "this is a program of Catalyst's", where=script, fix=f"use `bridge run -m {module}`"
        )
    if script.suffix in (".sh", ".bash"):
        fix = "run `bridge enable`, and then the script itself"
        raise BridgeError("this is a shell script, not Python", where=script, fix=fix)
    if not script.exists():
        raise BridgeError("there is no such script", where=script)
    if script.suffix in _CONFIGS:
        raise BridgeError("this is a config, not a script", where=script, fix="use `bridge fit`")
    if continues and _is_notebook(script):
        fix = "use your release's `resume`, or save the notebook as a script"
        raise BridgeError("a notebook keeps no state for --continue", where=script, fix=fix)


def _run_script(script: Path, arguments: list[str]) -> None:
    _begin_as_python_would(script.resolve().parent, [str(script), *arguments])
    runpy.run_path(os.path.abspath(script), run_name="__main__")


def _run_module(module: str, arguments: list[str]) -> None:
    _begin_as_python_would(Path.cwd(), [module, *arguments])
    top_level = module.partition(".")[0]
    if not top_level or importlib.util.find_spec(top_level) is None or not _exists(module):
        raise BridgeError(f"there is no module `{module}`", fix="run from the project's folder")
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def _exists(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # an import inside the user's package
        return False


def _begin_as_python_would(folder: Path, argv: list[str]) -> None:
    sys.argv = argv
    # Python put the working folder, or the console script's, first on the path to run bridge.
    ours = 0 if getattr(sys.flags, "safe_path", False) else 1
    sys.path[:ours] = [str(folder)]
