"""From a script or a notebook to the contents of the new project. Its code runs here, confined."""

import io
import linecache
import os
import re
import sys
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bridge.base.secrets import options_in
from bridge.errors import BridgeError
from bridge.migration.code import CopiedCode, Source, copy_code
from bridge.migration.code.rules import outside_paths
from bridge.migration.code.served import Served
from bridge.migration.draft import LEAVE_OUT, NotPlainError, Obstacle
from bridge.migration.generating.form import running_code
from bridge.migration.generating.own_code import idle_callbacks
from bridge.migration.idioms import Idioms, with_idioms
from bridge.migration.migrating import in_the_mirror, refuse_writes_into_old_project
from bridge.migration.moved_libraries import without_bridges_help
from bridge.migration.rendering import with_definitions
from bridge.migration.report import NOTES, own_code_section, ways_section
from bridge.migration.requirements import requirements
from bridge.migration.scripts import credentials
from bridge.migration.scripts.predictions import predicting_source
from bridge.migration.scripts.report import Order, Outcome
from bridge.migration.scripts.rewriting import ScriptRewrite
from bridge.migration.scripts.running import Run, run_script, runnable_code
from bridge.migration.vendoring import remaining_uses, vendor
from bridge.migration.writing import Contents
from bridge.releases import Release
from bridge.verification.scratch.redirection import Redirection

_OWN_LOOPS = ("bridge.wrap", "bridge.stepwise", "bridge.fit", "bridge.WrappedRunner")
_AS_TRAIN = "Hand the parts to `runner.train(...)` instead, and migrate again."
_BY_HAND = "Write its steps as a LightningModule by hand. `verify` judges such a port too."
_FOR_SCRIPTS = {
    "--trainer.fast_dev_run": "Migrate without it, and give the new Trainer `fast_dev_run=3`.",
    "--trainer.overfit": "Migrate without it, and give the new Trainer `overfit_batches=1`.",
}
_CODE = (".py", ".ipynb")


class ScriptMigration:
    def __init__(self, order: Order, release: Release) -> None:
        self._order, self._release, self._root = order, release, Path.cwd()
        self._source = Source.read(Path(os.path.abspath(order.script)))
        self._entry = Path(os.path.relpath(self._source.path)).as_posix()

    def free_or_hosted(
        self, redirection: Redirection, hidden: Collection[Path], refusal: str | None = None
    ) -> Contents:
        """`hidden` are the folders of earlier runs, for which a script might skip a training."""
        as_it_is = self._copy()
        try:
            loops = (use for use in as_it_is.compat_uses if use.name.startswith(_OWN_LOOPS))
            NotPlainError.raise_for(
                [Obstacle(f"`{use.name}`", _advice_for(use.name), _place_of(use)) for use in loops]
            )
            run = self._observe(redirection, hidden)
            return with_idioms(lambda idioms: self._free(run, as_it_is, idioms), refusal)
        except NotPlainError as error:
            return self.hosted(list(map(self._for_script, error.obstacles)), as_it_is)

    def hosted(self, obstacles: list[Obstacle], code: CopiedCode | None = None) -> Contents:
        code = code or self._copy()
        outcome = Outcome(self._order, self._release.name, self._entry, obstacles)
        return self._contents(outcome, code, dict(code.files), ["catalyst-lightning-bridge"])

    def _copy(self, **more: Any) -> CopiedCode:
        order = self._order
        texts = [text for _, text in options_in(order.arguments) if text not in order.credentials]
        folder = self._source.path.parent if self._source.notebook else self._root
        moving = partial(
            outside_paths.rewrite, root=self._root, out=order.out.resolve(), folder=folder
        )
        more["rules"] = [*more.get("rules", ()), moving]
        code = copy_code(
            root=self._root, release=self._release, script=order.script, texts=texts, **more
        )
        refuse_writes_into_old_project(code.files, [], order.out)
        return code

    def _observe(self, redirection: Redirection, hidden: Collection[Path]) -> Run:
        source, mirror = self._source, redirection.mirror
        for folder in hidden:
            mirror.leave_out(folder)
        with in_the_mirror(redirection):
            sys.path.insert(0, str(source.path.parent))
            if source.notebook:
                os.chdir(mirror.place(source.path.parent))
                code, name = runnable_code(source), str(notebook_file(source.path))
                Path(name).write_text(code, encoding="utf-8")
                # The file is in the mirror alone, where `inspect` would not find its classes.
                linecache.cache[name] = len(code), None, io.StringIO(code).readlines(), name
            file = notebook_file(source.path) if source.notebook else source.path
            run = run_script(source, file, self._order.arguments, Served(self._release), mirror)
        if run.has_other_stages:
            raise NotPlainError("a run that `run_experiment` starts", self._entry, _AS_TRAIN)
        if not run.stages:
            cause = f", and failed:\n{self._order.masked(run.failure)}" * bool(run.failure)
            raise BridgeError(
                f"the script started no runner{cause}",
                fix="give it the arguments with which it trains, after `--`",
                where=self._order.script,
            )
        return run

    def _free(self, run: Run, as_it_is: CopiedCode, idioms: Idioms) -> Contents:
        stages = [replace(one, recipe=idioms.copy_of(one.recipe)) for one in run.stages]
        run = replace(run, stages=stages)
        order, release, home = self._order, self._release, self._source.path.parent
        package = next(
            name
            for name in ("lit", "lit_project", "lit_project_")
            if name not in sys.modules
            and not any(home.glob(f"{name}.py"))
            and not (home / name).exists()
        )
        secrets = order.credentials | credentials.in_calls(run)
        secrets = credentials.absent_from(as_it_is.files, secrets)
        rule = ScriptRewrite(run, release, package, self._root, secrets)
        idioms.choose(rule.recipes, package, is_script=True)
        provided = rule.generator.provided
        idle = [
            kind for kind in idle_callbacks(rule.recipes, provided) if kind.__module__ != "__main__"
        ]
        code = self._copy(
            rules=[rule, idioms.after(rule.generator)], provided=provided, detached=idle
        )
        users = [
            Source.of(Path(name), content).text
            for name, content in code.files.items()
            if name.lower().endswith(_CODE) and package.encode() in content
        ]
        sources = {} if idioms.runner else {f"{package}/module.py": rule.module_source}
        named = set(re.findall(r"\w+", " ".join(users)))
        if predicting := with_definitions(predicting_source(release), named):
            sources[f"{package}/predicting.py"] = predicting
        sources |= rule.generator.files([*sources.values(), *users])
        files = code.files | {name: text.encode() for name, text in sources.items()}
        files = vendor(files, release, f"{package}.vendored")
        self._check_is_free(files)
        NotPlainError.raise_for(list(credentials.leaks(files, secrets)))
        beside = Path(self._entry).parent
        files = {
            name if name in code.files else (beside / name).as_posix(): content
            for name, content in files.items()
        }
        files = without_bridges_help(files, self._entry)
        own = (one for recipe in rule.recipes for one in running_code(recipe) if one.classes)
        outcome = Outcome(order, release.name, self._entry, conditions=rule.conditions)
        outcome.generated = [name for name in files if name not in code.files]
        sections = ways_section(idioms.ways()), own_code_section(list(own))
        outcome.own_code = self._in_notebook("\n\n".join(filter(None, sections)))
        contents = self._contents(outcome, code, files, [])
        contents = replace(contents, has_rewrites=bool(idioms.rewrites))
        return replace(contents, trainings=", ".join(rule.places))

    def _check_is_free(self, files: dict[str, bytes]) -> None:
        """The places are those of the old project, where it has the name too."""
        if not (uses := remaining_uses(files, self._release)):
            return
        old = {use.name.rpartition(".")[2]: use for use in self._copy().compat_uses}
        served = Served(self._release)
        kinds = ((use, served.look_up(f"catalyst.{use.name}")) for use in uses)
        # These keep the library code from being copied, which is no obstacle of its own.
        blocking = [use for use, kind in kinds if re.search("Runner|Callback", str(kind))]
        advice = "Take it out of the old project, or migrate with arguments that use it."
        NotPlainError.raise_for(
            [
                Obstacle(
                    f"`{use.name}`",
                    advice if blocking else LEAVE_OUT,
                    _place_of(old.get(use.name.rpartition(".")[2], use)),
                )
                for use in blocking or uses
            ]
        )

    def _for_script(self, obstacle: Obstacle) -> Obstacle:
        advice = (new for flag, new in _FOR_SCRIPTS.items() if flag in obstacle.advice)
        where = self._in_notebook(obstacle.where)
        return replace(obstacle, advice=next(advice, obstacle.advice), where=where)

    def _in_notebook(self, text: str) -> str:
        """With cells in the place of the lines of the code that ran."""
        source = self._source

        def locate(found: re.Match[str]) -> str:
            cell, line = source.notebook.locate(source.text, int(found[1]))  # type: ignore[union-attr]
            return f"{self._entry}:cell {cell}:{line}"

        name = re.escape(notebook_file(source.path).name)
        return re.sub(rf"[^ |]*{name}:(\d+)(-\d+)?", locate, text) if source.notebook else text

    def _contents(
        self, outcome: Outcome, code: CopiedCode, files: dict[str, bytes], needed: list[str]
    ) -> Contents:
        named = " ".join(
            files[name].decode(errors="replace") for name in files if name.endswith(_CODE)
        )
        files["requirements.txt"] = requirements([*code.libraries, *needed], files, named)
        files[NOTES] = os.fsencode(outcome.notes)
        is_free = not outcome.obstacles
        return Contents(files, outcome.generated, code.links, outcome.summary, is_free)


def notebook_file(notebook: Path) -> Path:
    """Where its code is written, in the mirror alone."""
    return Path(f"{notebook}.py")


def _advice_for(name: str) -> str:
    return _BY_HAND if "stepwise" in name else _AS_TRAIN


def _place_of(use: Any) -> str:
    return f"{use.file}:{f'cell {use.cell}:' * bool(use.cell)}{use.line}"
