"""Clues in a config: its sections, and the components and arguments that it names."""

import ast
from collections.abc import Iterator, Mapping
from pathlib import Path

from bridge.compat.detection.clues import Clue, distinct, having, taking, within
from bridge.compat.detection.code import files_of
from bridge.config.config import Config
from bridge.config.sections import as_mapping

# The outline decides the generation, since no other generation could read the config.
_OUTLINE_WEIGHT = 1000
# Later releases still read `state_params`, but their projects mostly say `stage_params`.
_NO_STAGE_PARAMS = Clue("it has no `stage_params`", within("-20.5.1 21.3-"), weight=0.5)
_KEYS = {
    "runner_params": "19.12-20.12",
    "experiment_params": "20.9.1-20.12",
    "stage_params": "20.6-20.12",
    "layerwise_params": "19.8.5-21.12",
    "lr_linear_scaling": "19.8-21.12",
    "loaders_params": "19.10-21.12",
    "samplers_params": "19.12.1-21.5",
    "_wrapper": "19.10.1-21.5",
    "_model": "19.10.1-21.12",
}


def source_files(config: Config, expdir: str | None) -> list[Path]:
    """Return the project's code that a config refers to."""
    args = config.data.get("args")
    expdir = expdir or (args.get("expdir") if isinstance(args, Mapping) else None)
    roots = [Path(), config.paths[0].parent]
    files = [root / str(expdir) / "__init__.py" for root in roots] if expdir else []
    targets = {
        mapping["_target_"]
        for _, mapping in config.mappings()
        if isinstance(mapping.get("_target_"), str)
    }
    return files + [file for target in sorted(targets) for file in files_of(target, roots[:1])]


def clues_in_config(config: Config, modules: Mapping[Path, ast.Module]) -> list[Clue]:
    outline = _outline(config.data)
    if outline is None:
        return []
    definitions = (node for tree in modules.values() for node in ast.walk(tree))
    own = {node.name for node in definitions if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    clues = [outline, *distinct(_details(config, own))]
    if not any("stage_params" in mapping for _, mapping in config.mappings()):
        clues.append(_NO_STAGE_PARAMS)
    return clues


def _outline(data: Mapping[str, object]) -> Clue | None:
    if "stages" not in data:
        text, spans = "a `run` list", "22.2-"
        if "run" not in data:
            return None
    elif "_target_" in as_mapping(data.get("experiment")):
        text, spans = "an `experiment` for Hydra", "20.12-20.12"
    elif "model_params" not in data and {"runner", "model"} & data.keys():
        text, spans = "`stages` and a `runner`", "21.3-21.12"
    else:
        text, spans = "`stages` and `*_params` sections", "-20.12"
    return Clue(f"the config has {text}", within(spans), _OUTLINE_WEIGHT)


def _details(config: Config, own_names: set[str]) -> Iterator[Clue]:
    for path, mapping in config.mappings():
        for key in mapping.keys() & _KEYS.keys():
            yield Clue(f"{config.locate((*path, key))} has `{key}`", within(_KEYS[key]))
        for key in mapping.keys() & {"callback", "_target_"}:
            name, where = str(mapping[key]), config.locate((*path, key))
            short = name.rpartition(".")[2]
            if name.startswith("catalyst."):
                yield Clue(f"{where} names `{name}`", having(name)[1])
            if short.endswith("Callback") and short not in own_names:
                given = [
                    argument
                    for argument in mapping
                    if argument != key and not str(argument).startswith("_")
                ]
                yield Clue(f"{where} sets up `{short}` so", taking(short, 0, given, complete=False))
