"""From an imported project to the contents of the new one. Its code runs here, confined."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from bridge.config.expdir import keeping_imported
from bridge.errors import BridgeError
from bridge.migration import checkpoints
from bridge.migration.code import Source, copy_code
from bridge.migration.configs.drafting import FreeProject
from bridge.migration.credentials import withhold
from bridge.migration.draft import LEAVE_OUT, Draft, NotPlainError, Obstacle
from bridge.migration.generating.form import running_code
from bridge.migration.hosted import draft_hosted
from bridge.migration.moved_libraries import without_bridges_help
from bridge.migration.paths import Relocation
from bridge.migration.project import LegacyProject, texts_in
from bridge.migration.rendering import literal, render, to_yaml, without_unused_imports
from bridge.migration.report import NOTES, Outcome, migration_notes
from bridge.migration.requirements import requirements
from bridge.migration.vendoring import remaining_uses, vendor
from bridge.migration.writing import Contents
from bridge.releases import Release
from bridge.runtime.checkpoints.io import WholeFileCheckpointIO
from bridge.verification.projects import settings_in
from bridge.verification.scratch.redirection import Redirection
from bridge.verification.write_targets import written_paths

_NAME_NO_DATA = ("class_path", "expdir", "configs", "imports", "stage", "name", "filename")


@dataclass(frozen=True)
class Order:
    """What the command line asks for."""

    out: Path
    checkpoint: str | None
    command: list[str]
    credentials: set[str]


def migrate(
    project: LegacyProject, fit: Callable[[], Any], redirection: Redirection, order: Order
) -> Contents:
    """`fit` runs the old project, whose stages are then observed in place of being trained."""
    checkpoint = order.checkpoint and os.path.abspath(order.checkpoint)
    try:
        with in_the_mirror(redirection), keeping_imported():
            free = FreeProject(project, fit)
            redirection.show_originals()  # observing has left checkpoints of the same names
            converted = checkpoint and checkpoints.for_free_project(checkpoint, project, free)
        return _assemble(project, free.draft, order, converted or None, free)
    except NotPlainError as error:
        draft = draft_hosted(project, error.obstacles)
    converted = checkpoint and checkpoints.for_hosted_project(checkpoint)
    return _assemble(project, draft, order, converted or None, None)


def _assemble(
    project: LegacyProject,
    draft: Draft,
    order: Order,
    converted: checkpoints.Converted | None,
    free: FreeProject | None,
) -> Contents:
    withheld: set[str] = set()
    relocation = Relocation(project.config.data, order.out)
    for stage in draft.stages:
        stage.yaml = relocation.apply(withhold(stage.yaml, order.credentials, withheld))
    settings = [stage.yaml for stage in draft.stages]
    if free is not None:
        free.old_settings = relocation.apply(
            withhold(free.old_settings, order.credentials, withheld)
        )
        settings.append(free.old_settings)
    code = copy_code(
        root=Path.cwd(),
        expdir=project.expdir,
        modules=sorted({_module_of(path) for path in draft.paths}),
        texts=[
            text
            for path, text in texts_in(settings)
            if not (set(path[-2:]) & set(_NAME_NO_DATA) or relocation.is_in_logs(text))
        ],
        release=project.release,
        detached=draft.detached,
        provided=draft.provided,
        rules=[free.idioms] if free else [],
        keep_registration=draft.keeps_registration,
    )
    refuse_writes_into_old_project(code.files, [stage.yaml for stage in draft.stages], order.out)
    outcome = Outcome(
        project, draft, code, order.command, str(order.out), None, order.credentials, withheld
    )
    if order.checkpoint and converted:
        outcome.checkpoint = f"{Path(order.checkpoint).stem}.ckpt", converted
    if free is not None:
        sources = (
            text.decode(errors="replace")
            for name, text in code.files.items()
            if name.endswith(".py")
        )
        draft.sources |= free.shared_files(list(sources))
        outcome.ways = free.idioms.ways()
        outcome.own_code = [own for recipe in free.recipes for own in running_code(recipe)]
    return _contents(outcome, free.package if free else None)


def refuse_writes_into_old_project(files: dict[str, bytes], settings: list[Any], out: Path) -> None:
    """A path such as `~/project/weights` leads there from the new project too."""
    old, new = Path.cwd().resolve(), out.resolve()
    sources = [content for name, content in files.items() if name.endswith(".py")]
    notebooks = (
        Source.of(Path(name), files[name]) for name in files if name.lower().endswith(".ipynb")
    )
    sources += (notebook.text.encode(errors="replace") for notebook in notebooks)
    for text in sorted(written_paths(sources, settings_in(settings))):
        first, then = (Path(os.path.normpath(at / os.path.expanduser(text))) for at in (old, new))
        if first == then != old and then.is_relative_to(old) and not then.is_relative_to(new):
            raise BridgeError(
                f"the project writes to `{text}`, so the new one would write into the old one",
                fix=f"spell it from the project's folder, as `{first.relative_to(old)}`",
            )


@contextlib.contextmanager
def in_the_mirror(redirection: Redirection) -> Iterator[None]:
    """Datasets and models are built here, and their compiled code may download or cache."""
    here, search_path = Path.cwd(), list(sys.path)
    sys.path[:] = map(os.path.abspath, search_path)
    os.chdir(redirection.mirror.place(here))
    sys.path.append(os.getcwd())  # last, so that the project's modules are the originals
    try:
        yield
    finally:
        redirection.show_originals()
        os.chdir(here)
        sys.path[:] = search_path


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
        "search_path": outcome.code.search_path and literal(outcome.code.search_path),
    }
    return {
        "main.py": without_unused_imports(render("main.py.jinja", main)),
        **{
            file: to_yaml(stage.yaml)
            for stage, file in zip(draft.stages, draft.yaml_files, strict=True)
        },
        **draft.sources,
    }


def _requirements(outcome: Outcome, files: dict[str, bytes]) -> bytes:
    needed = ["jsonargparse[signatures]>=4.39", *outcome.code.libraries]
    named = " ".join(
        text for stage in outcome.draft.stages for _, text in texts_in(stage.yaml["trainer"])
    )
    named += "".join(outcome.draft.sources.values())
    return requirements(
        needed + ["catalyst-lightning-bridge"] * outcome.draft.is_hosted, files, named
    )


def _freed(files: dict[str, bytes], release: Release, package: str) -> dict[str, bytes]:
    """With the losses, layers and helpers that it uses written into it."""
    sources = (text for name, text in files.items() if name.endswith((".py", ".yaml")))
    if not any(
        b"bridge." in text or b"import bridge" in text or b"catalyst" in text for text in sources
    ):
        return files
    files = vendor(files, release, f"{package}.vendored")
    uses = remaining_uses(files, release)
    NotPlainError.raise_for(
        [Obstacle(f"`{use.name}`", LEAVE_OUT, f"{use.file}:{use.line}") for use in uses]
    )
    return files


def _contents(outcome: Outcome, package: str | None) -> Contents:
    generated, code = _generated_files(outcome), outcome.code
    for name in {*generated, NOTES, "requirements.txt"} & {*code.files, *code.links}:
        problem = f"the project uses a `{name}` of its own, which the new one would replace"
        raise BridgeError(problem, fix="rename it")
    files = {**code.files, **{name: text.encode() for name, text in generated.items()}}
    if package is not None:
        files = _freed(files, outcome.project.release, package)
        files = without_bridges_help(files, "main.py")
    files["requirements.txt"] = _requirements(outcome, files)
    outcome.generated = [name for name in files if name not in code.files]
    files[NOTES] = migration_notes(outcome).encode()
    if outcome.checkpoint:
        name, converted = outcome.checkpoint
        if package is not None:
            stage = yaml.safe_load(files[outcome.draft.yaml_files[converted.stage]])
            checkpoints.add_settings(converted, stage["model"])
        with tempfile.TemporaryDirectory() as folder:
            WholeFileCheckpointIO().save_checkpoint(converted.content, Path(folder, name))
            files[name] = Path(folder, name).read_bytes()
    return Contents(files, outcome.generated, code.links, outcome.summary, package is not None)
