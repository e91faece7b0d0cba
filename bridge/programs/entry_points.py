"""`catalyst-dl`, `catalyst-contrib` and `catalyst-data`: the subcommands of each release."""

import argparse
import importlib
import sys
from collections.abc import Container
from dataclasses import dataclass
from types import ModuleType

from bridge.errors import UnsupportedError, UsageError, suggest
from bridge.notices import notify
from bridge.programs.release import as_a_program, installed, is_within

_SUMMARIES = {
    "run": "train from config files",
    "tune": "search a config's hyperparameters with Optuna",
    "trace": "save a run's model as TorchScript",
    "swa": "average the weights of checkpoints",
    "quantize": "save a run's model with 8-bit weights",
    "tag2label": "list a labelled dataset, and number its classes",
    "split-dataframe": "split a CSV file into folds",
    "process-images": "resize and convert a folder of images",
}
_REPLACEMENTS = {
    "init": "start from a copy of one of bridge's example configs",
    "make-report": "compare the runs in TensorBoard",
    "collect-env": "run `python -m torch.utils.collect_env`",
    "check-images": "open each file with Pillow, and call its `verify()`",
    "find-thresholds": "choose thresholds with scikit-learn's `precision_recall_curve`",
    "project-embeddings": "call `add_embedding` of torch's `SummaryWriter`",
    "image2embedding": "run a torchvision model without its last layer over the images",
    "text2embedding": "use the `feature-extraction` pipeline of transformers",
    "create-index-model": "build the index with nmslib or faiss",
    "check-index-model": "query the index with nmslib or faiss",
}


@dataclass(frozen=True)
class Program:
    name: str
    history: dict[str, str]
    """The releases that had each subcommand."""

    def build_parser(self) -> argparse.ArgumentParser:
        return self._parser(self._subcommands())

    def _parser(self, with_flags: Container[str]) -> argparse.ArgumentParser:
        """A subcommand's flags need its module, which may import torch."""
        parser = argparse.ArgumentParser(self.name)
        version = f"%(prog)s {installed().name}"
        parser.add_argument("-v", "--version", action="version", version=version)
        commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
        for name in self._subcommands():
            command = commands.add_parser(name, help=_SUMMARIES[name], description=_SUMMARIES[name])
            if name in with_flags:
                _module_of(name).build_args(command)
        return parser

    def main(self) -> None:
        """Run the command line in `sys.argv`."""
        with as_a_program():
            name, *words = sys.argv[1:] or [""]
            if name and not name.startswith("-"):
                self._require(name)
                # These also take the options of `bridge fit`, and parse for themselves.
                if execute := getattr(_module_of(name), "execute", None):
                    execute(words)
                    return
            args, unknown = self._parser(sys.argv[1:]).parse_known_args()
            if unknown:
                notify(f"`{name}` ignores {' '.join(unknown)}, as in Catalyst {installed().name}")
            _module_of(args.command).main(args, unknown)

    def _subcommands(self) -> list[str]:
        """Those of the installed release that are not left out."""
        had = (name for name, spans in self.history.items() if is_within(spans))
        return [name for name in had if name in _SUMMARIES]

    def _require(self, name: str) -> None:
        if name in _REPLACEMENTS and name in self.history:
            raise UnsupportedError(f"`{self.name} {name}` is left out", fix=_REPLACEMENTS[name])
        if name in self._subcommands():
            return
        fix = suggest(name, self._subcommands())
        if name in self.history:
            first, last = self.history[name].split("-")
            fix = f"it is in the releases from {first or 'the first'} to {last or 'the last'}"
        for other in (other for other in _PROGRAMS if name in other._subcommands()):
            fix = f"run `{other.name} {name}`"
        raise UsageError(f"`{self.name}` of Catalyst {installed().name} has no `{name}`", fix=fix)


def _module_of(subcommand: str) -> ModuleType:
    return importlib.import_module(f"bridge.programs.{subcommand.replace('-', '_')}")


_DL = Program(
    "catalyst-dl",
    {
        "run": "-21.12",
        "tune": "20.9.1-21.12",
        "trace": "-20.12",
        "swa": "20.10-21.10",
        "quantize": "20.9-20.12",
        "init": "19.10-20.12",
        "make-report": "-20.1.1",
    },
)
_DATA = Program(
    "catalyst-data",
    {
        "tag2label": "-20.11",
        "split-dataframe": "-20.11",
        "process-images": "19.8.7-20.11",
        "check-images": "-19.8.6",
        "image2embedding": "-20.11",
        "text2embedding": "20.1.1-20.11",
        "project-embeddings": "20.1.3-20.11",
    },
)
_CONTRIB = Program(
    "catalyst-contrib",
    {
        "tag2label": "20.12-21.10",
        "split-dataframe": "20.12-21.10",
        "process-images": "20.12-21.10",
        "collect-env": "20.5-",
        "find-thresholds": "20.2.1-20.12",
        "project-embeddings": "-20.1.1 20.12-",
        "image2embedding": "20.12-20.12",
        "text2embedding": "20.12-20.12",
        "create-index-model": "-20.12",
        "check-index-model": "-20.12",
    },
)
_PROGRAMS = (_DL, _DATA, _CONTRIB)

dl_main, dl_parser = _DL.main, _DL.build_parser
data_main, data_parser = _DATA.main, _DATA.build_parser
contrib_main, contrib_parser = _CONTRIB.main, _CONTRIB.build_parser
