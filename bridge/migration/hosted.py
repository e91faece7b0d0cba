"""A project that keeps its Catalyst runner: the old config, in LightningCLI's spelling."""

from typing import Any

from bridge.compat.reassembly import NAME_KEYS
from bridge.config.class_paths import TARGET, to_class_paths
from bridge.errors import UnsupportedError
from bridge.migration.draft import Draft, Obstacle, StageDraft
from bridge.migration.hardware import hardware_of
from bridge.migration.paths import import_path
from bridge.migration.project import LegacyProject, LegacyStage, texts_in

_NOT_SHARED = ("stages", "model_params", "model", "runner_params", "experiment_params", "runner")


def draft_hosted(project: LegacyProject, obstacles: list[Obstacle]) -> Draft:
    return _Hosted(project, Draft([], obstacles=obstacles)).finish()


class _Hosted:
    def __init__(self, project: LegacyProject, draft: Draft) -> None:
        self._project, self._draft = project, draft

    def finish(self) -> Draft:
        project, draft = self._project, self._draft
        for stage in project.stages:
            draft.stages.append(StageDraft(stage.name, self._stage_file(stage)))
        # What a component looks up by itself, such as a sampler or a layer, is still a name.
        written = {text for stage in draft.stages for _, text in texts_in(stage.yaml)}
        draft.keeps_registration = not written.isdisjoint(project.registered_names())
        return draft

    def _stage_file(self, stage: LegacyStage) -> dict[str, Any]:
        project = self._project
        is_first = stage is project.stages[0]
        sections = {
            key: self._converted(key, value) for key, value in stage.sections.items() if value
        }
        rest = {key: value for key, value in stage.rest.items() if key != "state_params" or value}
        arguments = {
            "stage": str(stage.name),
            **(self._whole_run() if is_first else {}),
            **sections,
            **({"settings": self._converted("settings", rest)} if rest else {}),
        }
        trainer = {
            "max_epochs": stage.epochs if isinstance(stage.epochs, int) else -1,
            **hardware_of(project, stage),
            "logger": False,  # the runner's own loggers and checkpoints go on
            "enable_checkpointing": any(
                "Checkpoint" in text for _, text in texts_in(project.trainer)
            ),
            "enable_model_summary": False,
            **project.trainer,
        }
        seed = {"seed_everything": project.args["seed"]} if is_first and project.args else {}
        model = {"class_path": "bridge.compat.hosting.HostedModule", "init_args": arguments}
        return {**seed, "trainer": trainer, "model": model}

    def _whole_run(self) -> dict[str, Any]:
        project, data = self._project, self._project.config.data
        parts: dict[str, Any] = {"release": project.release.name}
        if project.package:
            parts["imports"] = [project.package]
            self._draft.paths.add(f"{project.package}.__name__")
        if project.generation == 22:
            return parts | self._tree()
        parts["runner"] = {"class_path": self._class_path(project.runner)}
        if project.runner_params:
            parts["runner"]["init_args"] = self._converted("runner", project.runner_params)
        if project.experiment is not None:
            parts["experiment"] = {"class_path": self._class_path(project.experiment)}
        if network := data.get("model" if project.generation == 21 else "model_params"):
            parts["network"] = self._converted("network", network)
        moved = _NOT_SHARED if project.generation == 21 else set(_NOT_SHARED) - {"model", "runner"}
        shared = {key: value for key, value in data.items() if key not in moved}
        shared["args"] = {key: value for key, value in project.args.items() if key != "seed"}
        return parts | {"shared": self._converted("shared", shared)}

    def _tree(self) -> dict[str, Any]:
        shared = self._converted("shared", self._project.config.data)
        runner = shared["runner"]
        if list(shared)[-2:] == ["runner", "run"]:
            del shared["runner"], shared["run"]
        else:
            shared |= {"runner": None, "run": None}
        return {"shared": shared, "runner": runner} if shared else {"runner": runner}

    def _converted(self, section: str, node: Any) -> Any:
        key = TARGET if self._project.generation > 20 else NAME_KEYS.get(section)
        if key is None:
            return node

        def path_of(name: str) -> str:
            factory = self._project.registry(key).get(name)
            if path := import_path(factory, self._project.release, name):
                self._draft.paths.add(path)
            return path or name

        return to_class_paths(node, key, path_of)

    def _class_path(self, kind: Any) -> str:
        if (path := import_path(kind, self._project.release)) is None:
            raise UnsupportedError(
                f"{kind!r} cannot be imported by a name", fix="define it at a module's top level"
            )
        self._draft.paths.add(path)
        return path
