"""`migrate` from end to end: draft the project, gather its files, and write all or nothing."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import lightning

from bridge.errors import BridgeError
from bridge.migration import checkpoints
from bridge.migration.code import copy_code, tidy
from bridge.migration.draft import Draft, NotPlainError
from bridge.migration.hosted import draft_hosted
from bridge.migration.paths import Relocation
from bridge.migration.plain.custom import custom_obstacles
from bridge.migration.plain.drafting import draft_plain, read_recipes
from bridge.migration.plain.recipe import Recipe
from bridge.migration.project import Project, texts_in
from bridge.migration.rendering import literal, render, to_yaml, without_unused_imports
from bridge.migration.report import Outcome, migration_notes
from bridge.notices import notify
from bridge.runtime.checkpoint_io import WholeFileCheckpointIO
from bridge.utils.files import reporting_write_errors
from bridge.verification.mirror import Mirror

_NAME_NO_DATA = ("class_path", "expdir", "configs", "imports", "stage", "name", "filename")


def migrate(project: Project, out: Path, checkpoint: str | None, command: list[str]) -> Outcome:
    checkpoint = checkpoint and os.path.abspath(checkpoint)
    with _in_a_copy_of_the_working_folder():
        draft, recipes = _draft(project)
        converted = checkpoint and checkpoints.convert(checkpoint, project, draft, recipes)
    relocation = Relocation(project.config.data, out)
    for stage in draft.stages:
        stage.yaml = relocation.apply(stage.yaml)
    written = (found for stage in draft.stages for found in texts_in(stage.yaml))
    code = copy_code(
        root=Path.cwd(),
        expdir=project.expdir,
        modules=sorted({_module_of(path) for path in draft.paths}),
        texts=[
            text
            for path, text in written
            if not (set(path[-2:]) & set(_NAME_NO_DATA) or relocation.is_in_logs(text))
        ],
        release=project.release,
        detached=draft.detached,
        keep_registration=draft.keeps_registration,
    )
    outcome = Outcome(project, draft, code, command, str(out))
    if checkpoint and converted:
        outcome.checkpoint = f"{Path(checkpoint).stem}.ckpt", converted
    _write(outcome, out)
    return outcome


def _draft(project: Project) -> tuple[Draft, list[Recipe]]:
    if not (obstacles := custom_obstacles(project)):
        try:
            recipes = read_recipes(project)
            return draft_plain(project, recipes), recipes
        except NotPlainError as error:
            obstacles = [error.obstacle]
    return draft_hosted(project, obstacles), []


@contextlib.contextmanager
def _in_a_copy_of_the_working_folder() -> Iterator[None]:
    """Datasets and models are built here, and may download or cache."""
    here = Path.cwd()
    with tempfile.TemporaryDirectory() as scratch:
        mirror = Mirror(Path(scratch, "root"))
        mirror.copy_small_files(here)
        os.chdir(mirror.place(here))
        try:
            yield
        finally:
            os.chdir(here)


def _module_of(path: str) -> str:
    while path not in sys.modules and "." in path:
        path = path.rpartition(".")[0]
    return path


def _generated_files(outcome: Outcome) -> dict[str, str]:
    draft, several = outcome.draft, len(outcome.draft.stages) > 1
    commands = [(it.command, file) for it, file in zip(draft.stages, draft.yaml_files, strict=True)]
    main = {
        "several": several,
        "hosted": draft.is_hosted,
        "stages": literal(draft.yaml_files if draft.is_hosted else commands),
        "release": outcome.needs_bridge and literal(outcome.project.release.name),
        "search_path": outcome.code.search_path and literal(outcome.code.search_path),
    }
    return {
        "main.py": without_unused_imports(render("main.txt", main)),
        **{file: to_yaml(it.yaml) for it, file in zip(draft.stages, draft.yaml_files, strict=True)},
        **draft.sources,
        "requirements.txt": "\n".join(_requirements(outcome)) + "\n",
        "MIGRATION.md": migration_notes(outcome),
    }


def _requirements(outcome: Outcome) -> list[str]:
    minor = ".".join(lightning.__version__.split(".")[:2])
    needed = [f"lightning~={minor}.0", "jsonargparse[signatures]>=4.39", "tensorboard", "torch"]
    needed += ["torchmetrics", "numpy", *outcome.code.libraries]
    return sorted({*needed, *["catalyst-lightning-bridge"] * outcome.needs_bridge}, key=str.lower)


def _write(outcome: Outcome, out: Path) -> None:
    generated, code = _generated_files(outcome), outcome.code
    for name in generated.keys() & {*code.files, *code.links}:
        problem = f"the project uses a `{name}` of its own, which the new one would replace"
        raise BridgeError(problem, fix="rename it")
    files = {**code.files, **{name: text.encode() for name, text in generated.items()}}
    with _all_or_nothing(out) as folder:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        if not tidy(folder, [name for name in generated if name.endswith(".py")]):
            notify(
                "ruff is not installed, so the code is not formatted; the extra `migrate` has it"
            )
        for name, target in code.links.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(os.path.relpath(target, (out.resolve() / name).parent))
        if outcome.checkpoint:
            name, converted = outcome.checkpoint
            WholeFileCheckpointIO().save_checkpoint(converted.content, folder / name)


@contextlib.contextmanager
def _all_or_nothing(out: Path) -> Iterator[Path]:
    existed = out.exists()
    try:
        with reporting_write_errors(out):
            out.mkdir(parents=True, exist_ok=True)
            yield out
    except BaseException:
        shutil.rmtree(out, ignore_errors=True)  # it was empty
        if existed:
            out.mkdir(exist_ok=True)
        raise
