"""From an imported project to the contents of the new one. Its code runs here, confined."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import lightning

from bridge.errors import BridgeError
from bridge.migration import checkpoints
from bridge.migration.code import copy_code
from bridge.migration.credentials import withhold
from bridge.migration.draft import Draft, NotPlainError
from bridge.migration.hosted import draft_hosted
from bridge.migration.paths import Relocation
from bridge.migration.plain.custom import custom_obstacles
from bridge.migration.plain.drafting import draft_plain, read_recipes
from bridge.migration.plain.recipe import Recipe
from bridge.migration.project import LegacyProject, texts_in
from bridge.migration.rendering import literal, render, to_yaml, without_unused_imports
from bridge.migration.report import NOTES, Outcome, migration_notes
from bridge.migration.writing import Contents
from bridge.runtime.checkpoints.io import WholeFileCheckpointIO
from bridge.verification.projects import settings_in
from bridge.verification.scratch.redirection import Redirection
from bridge.verification.write_targets import written_paths

_NAME_NO_DATA = ("class_path", "expdir", "configs", "imports", "stage", "name", "filename")


def migrate(
    project: LegacyProject,
    redirection: Redirection,
    out: Path,
    checkpoint: str | None,
    command: list[str],
    credentials: set[str],
) -> Contents:
    checkpoint = checkpoint and os.path.abspath(checkpoint)
    with _in_the_mirror(redirection):
        draft, recipes = _draft(project)
        converted = checkpoint and checkpoints.convert(checkpoint, project, draft, recipes)
    withheld: set[str] = set()
    relocation = Relocation(project.config.data, out)
    for stage in draft.stages:
        stage.yaml = relocation.apply(withhold(stage.yaml, credentials, withheld))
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
    _refuse_writes_into_old_project(code.files, draft, out)
    outcome = Outcome(project, draft, code, command, str(out), None, credentials, withheld)
    if checkpoint and converted:
        outcome.checkpoint = f"{Path(checkpoint).stem}.ckpt", converted
    return _contents(outcome)


def _refuse_writes_into_old_project(files: dict[str, bytes], draft: Draft, out: Path) -> None:
    """A path such as `~/project/weights` leads there from the new project too."""
    old, new = Path.cwd().resolve(), out.resolve()
    sources = (content for name, content in files.items() if name.endswith(".py"))
    for text in sorted(written_paths(sources, settings_in([stage.yaml for stage in draft.stages]))):
        first, then = (Path(os.path.normpath(at / os.path.expanduser(text))) for at in (old, new))
        if first == then != old and then.is_relative_to(old) and not then.is_relative_to(new):
            raise BridgeError(
                f"the project writes to `{text}`, so the new one would write into the old one",
                fix=f"spell it from the project's folder, as `{first.relative_to(old)}`",
            )


def _draft(project: LegacyProject) -> tuple[Draft, list[Recipe]]:
    if not (obstacles := custom_obstacles(project)):
        try:
            recipes = read_recipes(project)
            return draft_plain(project, recipes), recipes
        except NotPlainError as error:
            obstacles = [error.obstacle]
    return draft_hosted(project, obstacles), []


@contextlib.contextmanager
def _in_the_mirror(redirection: Redirection) -> Iterator[None]:
    """Datasets and models are built here, and their compiled code may download or cache."""
    here = Path.cwd()
    os.chdir(redirection.mirror.place(here))
    try:
        yield
    finally:
        redirection.show_originals()
        os.chdir(here)


def _module_of(path: str) -> str:
    while path not in sys.modules and "." in path:
        path = path.rpartition(".")[0]
    return path


def _generated_files(outcome: Outcome) -> dict[str, str]:
    draft, several = outcome.draft, len(outcome.draft.stages) > 1
    commands = [
        (stage.command, file) for stage, file in zip(draft.stages, draft.yaml_files, strict=True)
    ]
    main = {
        "several": several,
        "nested": "|".join(draft.nested_settings),
        "hosted": draft.is_hosted,
        "stages": literal(draft.yaml_files if draft.is_hosted else commands),
        "release": outcome.needs_bridge and literal(outcome.project.release.name),
        "search_path": outcome.code.search_path and literal(outcome.code.search_path),
    }
    return {
        "main.py": without_unused_imports(render("main.py.jinja", main)),
        **{
            file: to_yaml(stage.yaml)
            for stage, file in zip(draft.stages, draft.yaml_files, strict=True)
        },
        **draft.sources,
        "requirements.txt": "\n".join(_requirements(outcome)) + "\n",
        NOTES: migration_notes(outcome),
    }


def _requirements(outcome: Outcome) -> list[str]:
    minor = ".".join(lightning.__version__.split(".")[:2])
    needed = [f"lightning~={minor}.0", "jsonargparse[signatures]>=4.39", "tensorboard", "torch"]
    needed += ["torchmetrics", "numpy", *outcome.code.libraries]
    return sorted({*needed, *["catalyst-lightning-bridge"] * outcome.needs_bridge}, key=str.lower)


def _contents(outcome: Outcome) -> Contents:
    generated, code = _generated_files(outcome), outcome.code
    for name in generated.keys() & {*code.files, *code.links}:
        problem = f"the project uses a `{name}` of its own, which the new one would replace"
        raise BridgeError(problem, fix="rename it")
    files = {**code.files, **{name: text.encode() for name, text in generated.items()}}
    if outcome.checkpoint:
        name, converted = outcome.checkpoint
        with tempfile.TemporaryDirectory() as folder:
            WholeFileCheckpointIO().save_checkpoint(converted.content, Path(folder, name))
            files[name] = Path(folder, name).read_bytes()
    return Contents(files, list(generated), code.links, outcome.summary)
