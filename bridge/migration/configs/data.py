"""The DataModule of a stage, and its entry in the YAML."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils.data import DataLoader, RandomSampler, SequentialSampler

from bridge.base.introspection import is_ours
from bridge.migration.configs.encoding import Encoder
from bridge.migration.configs.hooks import Hooks
from bridge.migration.configs.typed import stays_as_it_is
from bridge.migration.draft import NotPlainError
from bridge.migration.generating import Call, Writer
from bridge.migration.generating.form import periods_of
from bridge.migration.generating.module import reseeding_for_data
from bridge.migration.observing.calls import Made
from bridge.migration.rendering import literal

_DEFAULTS = {"shuffle": False, "drop_last": False, "num_workers": 0}
_MODULE = "self.trainer.lightning_module"


@dataclass
class DataDraft:
    base: str = "LightningDataModule"
    methods: dict[str, list[str]] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)
    imports: set[str] = field(default_factory=set)
    made: list[Made] = field(default_factory=list)
    """The calls that its YAML names."""
    has_flat_datasets: bool = False


class DataWriter:
    def __init__(self, writer: Writer, hooks: Hooks, encode: Encoder, is_prebuilt: bool) -> None:
        """`is_prebuilt` says that the loaders were there before the runner seeded anything."""
        self._writer, self._recipe, self._hooks, self._encode = writer, writer.recipe, hooks, encode
        self._reseeds = writer.recipe.plan.seeding.data is not None and not is_prebuilt
        self._draft, self._types = DataDraft(), dict[str, str]()
        self._setup: list[str] = []
        self._worker_seed: int | None = None

    def write(self) -> DataDraft:
        draft, start = self._draft, len(self._encode.used)
        self._offer_transforms()
        if self._hooks.has("get_loaders"):
            call = self._hooks.replay(
                "get_loaders",
                self._holder(),
                self._argument("stage", "str", self._recipe.plan.name),
                "None",
            )
            self._setup.append(f"self.loaders = dict({call})")
        else:
            self._from_datasets()
        draft.made = self._encode.used[start:]
        has_events, periods = self._writer.form.has_events, periods_of(self._recipe)
        if periods:
            self._argument("periods", "dict", periods)
        parameters = "".join(f", {name}: {kind}" for name, kind in self._types.items())
        opening = [
            f"super().__init__({'periods=periods' * bool(periods)})",
            "self.save_hyperparameters(logger=False)",
        ]
        setup = [*[reseeding_for_data(self._writer)] * self._reseeds, *self._setup]
        draft.methods = {
            f"__init__(self{parameters})": opening,
            "setup(self, stage)": setup,
            **draft.methods,
        }
        if has_events:
            draft.base = "NamedLoaders"
        else:
            draft.methods |= self._lightning_loaders()
        return draft

    def _argument(self, name: str, kind: str, value: Any) -> str:
        self._types[name], self._draft.arguments[name] = kind, value
        return f"self.hparams.{name}"

    def _holder(self) -> str:
        return self._hooks.holder(self._draft.imports, _MODULE)

    def _from_datasets(self) -> None:
        recipe, hooks, call = self._recipe, self._hooks, self._recipe.hook_call("get_datasets")
        given = {name: self._arguments_of(name, loader) for name, loader in recipe.loaders.items()}
        sources = dict(call.result) if call else {}
        if call and not hooks.extends("get_datasets"):
            arguments = self._encode(dict(call.kwargs))
            self._draft.has_flat_datasets = all(map(stays_as_it_is, arguments.values()))
            kind = "dict[str, Any]" if self._draft.has_flat_datasets else "dict"
            made = f"{self._holder()}.get_datasets(**{self._argument('datasets', kind, arguments)})"
        elif call:
            raise NotPlainError("a `get_datasets` that works on the config's own datasets")
        else:
            described = {name: self._encode(own["dataset"]) for name, own in given.items()}
            made = f"build({self._argument('datasets', 'dict', described)})"
        loaders = {name: self._options(own, sources.get(name)) for name, own in given.items()}
        self._argument("loaders", "dict", loaders)
        self._setup += [
            f"datasets = {made}",
            "self.loaders = {name: self.loader(name, datasets[name]) for name in datasets}",
        ]
        self._draft.methods["loader(self, name, source)"] = self._loader_method(sources, given)

    def _arguments_of(self, name: str, loader: Any) -> dict[str, Any]:
        made = self._encode.calls.origin(loader)
        if made is None or made.factory is not DataLoader or made.args:
            raise NotPlainError(f"the loader `{name}`, which is no DataLoader of a config's")
        return dict(made.kwargs)

    def _options(self, arguments: dict[str, Any], source: Any) -> Any:
        """Those that do not come with the dataset."""
        origin, own = self._encode.calls.origin, source if isinstance(source, dict) else {}
        options = {}
        for name, value in arguments.items():
            is_plain = isinstance(value, str | int | float | None)
            if name == "dataset" or (name in own and not is_plain and not origin(value)):
                continue
            if (
                isinstance(value, functools.partial)
                and is_ours(value.func)
                and name == "worker_init_fn"
            ):
                self._worker_seed = value.args[0]
            elif type(value) in (RandomSampler, SequentialSampler) and not origin(value):
                options["shuffle"] = type(value) is RandomSampler
            elif name == "pin_memory" and value == torch.cuda.is_available():
                continue
            elif name in own or not is_plain or _DEFAULTS.get(name, ...) != value:
                options.setdefault(name, value)
        return self._encode(options)

    def _loader_method(self, sources: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
        options = "build(self.hparams.loaders[name])"
        lines = [f'arguments = {{"dataset": source, **{options}}}']
        if any(isinstance(source, dict) for source in sources.values()):
            lines = [
                'given = source if isinstance(source, dict) else {"dataset": source}',
                f"arguments = {{**given, **{options}}}",
            ]
        if any(own.get("batch_sampler") is not None for own in given.values()):
            lines += [
                'if arguments.get("batch_sampler") is not None:',
                '    for key in ("batch_size", "shuffle", "sampler", "drop_last"):',
                "        arguments.pop(key, None)",
            ]
        seeding = "quirks.keep_worker_seed"
        if self._worker_seed is not None:
            self._draft.imports.add("from functools import partial")
            seeding = f"partial(quirks.seed_worker, {self._worker_seed})"
        lines.append(f'arguments.setdefault("worker_init_fn", {seeding})')
        return [
            *lines,
            'arguments.setdefault("pin_memory", torch.cuda.is_available())',
            "return DataLoader(**arguments)",
        ]

    def _lightning_loaders(self) -> dict[str, list[str]]:
        trained = [name for name, trains in self._recipe.plan.loaders.items() if trains]
        evaluated = [name for name in self._recipe.loaders if name not in trained]
        methods = {}
        if trained:
            methods["train_dataloader(self)"] = [f"return self.loaders[{literal(trained[0])}]"]
        if not evaluated:
            return methods | {"predict_dataloader(self)": ["return self.train_dataloader()"]}
        several = f"{{name: self.loaders[name] for name in {literal(evaluated)}}}"
        lone = f"self.loaders[{literal(evaluated[0])}]"
        methods["val_dataloader(self)"] = [f"return {several if evaluated[1:] else lone}"]
        return methods | {
            f"{kind}_dataloader(self)": ["return self.val_dataloader()"]
            for kind in ("test", "predict")
        }

    def _offer_transforms(self) -> None:
        """The config's own, which `get_transforms` of Catalyst's experiment gave."""
        hooks, own = self._hooks, self._hooks.own
        if not (own and hooks.uses("get_transforms") and hooks.extends("get_transforms")):
            return
        if "get_transforms" in own.methods and "get_transforms" not in own.usage.of_base:
            return
        stage = self._recipe.plan.name
        base: Any = own.base
        section = own.instance.stages_config[stage].get("transform_params") or {}
        if self._writer.layout.style != "flat_metrics" or base is None:
            raise NotPlainError("Catalyst's own `get_transforms` of this release")
        names = [key for key in section if key != "_key_value"] if section.get("_key_value") else []
        with self._encode.calls.recording():
            real = {
                name or "default": base.get_transforms(own.instance, stage, name)
                for name in (None, *names)
            }
        described = self._encode({name: self._transform(one) for name, one in real.items()})
        given = self._argument("transforms", "dict", described)
        self._setup.append(f'{self._holder()}.configured["transforms"] = build({given})')

    def _transform(self, real: Any, is_whole: bool = True) -> Any:
        path = f"{self._writer.package}.adapter"
        if type(real).__name__ == "FieldByField":
            fields = {key: self._transform(one, False) for key, one in real.transforms.items()}
            return Call(f"{path}.FieldByField", {"transforms": fields})
        if type(real).__name__ == "WholeSample":
            return Call(f"{path}.WholeSample", {"transform": real.transform})
        return Call(f"{path}.WholeSample") if is_whole else real
