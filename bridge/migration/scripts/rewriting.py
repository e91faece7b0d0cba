"""The rule that rewrites a script's project, from what its run has shown."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import libcst as cst
from libcst import matchers

from bridge.migration.code import CopiedProject, Source
from bridge.migration.draft import NotPlainError, Obstacle
from bridge.migration.generating import Generator
from bridge.migration.generating.lookups import may_find_built_in
from bridge.migration.generating.own_code import carried_over
from bridge.migration.generating.writer import indented
from bridge.migration.observing.lookups import Lookup
from bridge.migration.scripts import predictions, recipes
from bridge.migration.scripts.files import File, called_name
from bridge.migration.scripts.layout import constant, wrapped
from bridge.migration.scripts.lookups import lookups_outside
from bridge.migration.scripts.placeholders import Placeholders
from bridge.migration.scripts.runners import Runners
from bridge.migration.scripts.running import STARTING, Run, supervised_runner
from bridge.migration.scripts.settings import Context
from bridge.migration.scripts.sites import Site
from bridge.migration.scripts.stages import StageCode
from bridge.migration.scripts.unreached import needs_other_arguments
from bridge.releases import Release

_MOST_VARIANTS = 4
_REACH_IT = "Migrate with arguments that reach it, or move it to a script of its own."
_NAME_IT = "Call it by name, as in `runner.train(...)`, on a line of its own, and migrate again."
_Variant = tuple[list[str], list[str]]
"""Conditions, and the statements for when they hold."""


class ScriptRewrite:
    """A rule for `copy_code`. It raises `NotPlainError` for a script that it cannot free."""

    def __init__(
        self, run: Run, release: Release, package: str, root: Path, credentials: Collection[str]
    ) -> None:
        self._run, self._release, self._root = run, release, root
        self._package, self._credentials = package, credentials
        self.recipes = [recipes.fit_to_script(observed) for observed in run.stages]
        self.generator = Generator(package, release, self.recipes[0], for_script=True)
        self.files: dict[Path, File] = {}
        self.module_source = ""
        self.conditions: list[tuple[str, str]] = []
        """Each one that the new script checks, after the place of its old call."""
        self.places: list[str] = []
        """Those of the calls that start a Trainer."""
        self._obstacles: list[Obstacle] = []
        self._lookups: dict[Lookup, str] = {}

    def __call__(self, project: CopiedProject, source: Source) -> cst.Module:
        if not self.files:
            paths = {call.file for call in (*self._run.made.values(), *self._calls)}
            for one in project.sources.values():
                if one in project.involved or one.path in paths or "runner" in one.text:
                    self.files[one.path] = File(project, one, self._root)
            self._plan(project)
        return self.files[source.path].rewritten() if source.path in self.files else source.module

    @property
    def _calls(self) -> list[Any]:
        return [observed.call for observed in self._run.stages]

    def _plan(self, project: CopiedProject) -> None:
        files, release, package = self.files.values(), self._release, self._package
        sites = self._sites()
        self.places = [site.place for site in sites]
        for file in files:
            predictions.name_devices(file)
        runners = Runners(sites, counts_epochs=release.generation < 21)
        placeholders = Placeholders(self.files, package)
        for file in files:
            method = supervised_runner(project.served).predict_loader
            self._attempt("", predictions.rewrite_predictions, file, method, package)
            for call in runners.unreached(file):
                if not self._led_on(file, call):
                    self._refuse_or_host(file, call, placeholders)
        named = [*self._run.files_read, *(one.text for one in project.sources.values())]
        context = Context(self._run, placeholders, package, release, self._credentials, named)
        self._lookups = lookups_outside(files, runners)
        stages = {site: list(self._stages_of(site, runners, context)) for site in sites}
        self._check_between([(site, one) for site in sites for one in stages[site]])
        NotPlainError.raise_for(self._obstacles)
        placeholders.replace_the_unused(self.generator.provided)
        self.module_source = self.generator.module_source("LitModel")
        is_full = any(re.search(r"_full\b|optimizer_state_dict", one.source.text) for one in files)
        for site in sites:
            self._attempt(site.place, self._replace, site, stages[site], runners, is_full)
        NotPlainError.raise_for(self._obstacles)

    def _refuse_or_host(self, file: File, call: cst.Call, placeholders: Placeholders) -> None:
        name, place = called_name(call), file.place(call)
        if self._run.failure or name not in STARTING or not needs_other_arguments(file, call):
            what = f"a call of `{name}` that the script did not make"
            self._obstacles.append(Obstacle(what, _REACH_IT, place))
            return
        cause = constant(f"the `{name}` of {place} was not reached")
        file.edits.replace(call, f"{self._guard(file, 'refuse')}({cause})")
        inside: Any = matchers.findall(call, matchers.Call())
        placeholders.dissolved.update(inside)
        self.conditions.append((place, f"this {name} is not reached"))

    def _led_on(self, file: File, call: cst.Call) -> bool:
        """As the `train` of a class of the user's does, which calls the runner's."""
        callers = (place for made in self._calls for place in made.callers)
        lines = {line for path, line in callers if path == file.source.path}
        return any(file.calls_at(line, lambda one: one is call) for line in lines)

    def _attempt(self, place: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """The report names all obstacles, each with a place."""
        try:
            return function(*arguments)
        except NotPlainError as error:
            self._obstacles += [replace(one, where=one.where or place) for one in error.obstacles]
            return None

    def _sites(self) -> list[Site]:
        sites: dict[cst.Call, Site] = {}
        for observed in self._run.stages:
            made, name = observed.call, observed.call.callee.__name__
            file = self.files.get(made.file)
            calls = file.calls_at(made.line, _is_call_of(name)) if file else []
            if file is None or len(calls) != 1:
                place = file.lines(made.line, made.line) if file else made.file.name
                unnamed = Obstacle(f"a `{name}` that is called in another way", _NAME_IT, place)
                self._obstacles += list(recipes.overrides_in(observed.recipe, name)) or [unnamed]
                continue
            sites.setdefault(calls[0], Site(file, calls[0])).observed.append(observed)
        for site in sites.values():
            self._attempt(site.place, site.check_position)
        NotPlainError.raise_for(self._obstacles)
        return list(sites.values())

    def _stages_of(self, site: Site, runners: Runners, context: Context) -> Iterator[StageCode]:
        owner = runners.owner(site)
        outside = runners.usage_outside(self.files.values()) if owner.is_kept else None
        if outside is not None and self._lookups:
            outside.lookups[Lookup("names")] = ""  # it is not known which training each follows
        for observed in site.observed:
            if overrides := list(recipes.overrides_in(observed.recipe, site.method)):
                self._obstacles += overrides
                continue
            if outside is not None:
                recipes.keep_runner(
                    observed.recipe, outside, ["build_parts"] * (site.method == "run")
                )
            arguments = site, observed, owner, context, self.generator
            yield from filter(None, [self._attempt(site.place, StageCode, *arguments)])

    def _check_between(self, stages: list[tuple[Site, StageCode]]) -> None:
        stages.sort(key=lambda pair: self.recipes.index(pair[1].recipe))
        for index, (site, later) in enumerate(stages):
            for _, earlier in stages[:index]:
                found = list(recipes.leftovers_between(earlier.recipe, later.recipe))
                before = {id(one.callback) for one in earlier.recipe.listeners}
                found += [
                    Obstacle(
                        f"a `{type(one.callback).__name__}` that remembers an earlier training",
                        "Make a new one for each training, and migrate again.",
                    )
                    for one in later.recipe.listeners
                    if id(one.callback) in before and later.settings.remembers(one.callback)
                ]
                self._obstacles += [replace(one, where=site.place) for one in found]
        without_runner = [stage.recipe for _, stage in stages if not stage.recipe.own_runner]
        self._obstacles += carried_over(without_runner, self.generator.adapter)
        for lookup, place in self._lookups.items():
            if all(may_find_built_in(lookup, recipe) for recipe in self.recipes):
                advice = "Keep the callback in a variable, use that, and migrate again."
                self._obstacles.append(Obstacle("`callbacks` of the runner", advice, place))

    # The new statements

    def _replace(
        self, site: Site, stages: list[StageCode], runners: Runners, is_full: bool
    ) -> None:
        file, variants = site.file, list[_Variant]()
        for stage in stages:
            statements = stage.statements(is_full)  # which may add conditions
            variant = list(dict.fromkeys(stage.settings.conditions)), statements
            variants += [variant] * (variant not in variants)
        distinct = {tuple(conditions) for conditions, _ in variants}
        if len(distinct) < len(variants) or len(variants) > _MOST_VARIANTS:
            advice = "Give each kind of training a call of its own, and migrate again."
            raise NotPlainError("one call for trainings that differ too much", advice=advice)
        self.conditions += [(site.place, one) for conditions, _ in variants for one in conditions]
        depth = sum(isinstance(one, cst.IndentedBlock) for one in file.source.ancestors(site.call))
        runner, has_stages = runners.owner(site).text, self._release.generation == 21
        is_loop = site.method == "run" and has_stages
        lines = self._choice(file, variants, 4 * (depth + is_loop))
        result = runner if site.method == "run" else "None"
        if site.method == "run":
            lines = _with_parts(file, str(runner), lines, has_stages)
        elif site.method == "evaluate_loader":
            scores = file.imported(f"{self._package}.results.scores_of")
            result = f"{scores}({stages[0].trainer})"
        statement = site.statement
        if site.method == "evaluate_loader" and getattr(statement, "value", None) is not site.call:
            lines.append(f"{(name := file.new_name('scores', site))} = {result}")
            result = name
        block = file.placeholder("\n".join([*site.opening(), *lines, ""]))
        is_alone = isinstance(statement, cst.Expr) and statement.value is site.call
        if is_alone:
            file.edits.replace(site.call, block)
        elif file.source.code(statement).startswith(f"{result} = "):
            file.edits.change(statement, lambda _: cst.Expr(cst.parse_expression(block)))
        else:
            file.edits.insert(statement, block)
            file.edits.replace(site.call, str(result))

    def _choice(self, file: File, variants: list[_Variant], indent: int) -> list[str]:
        if len(variants) == 1:
            conditions, statements = variants[0]
            guards = (f"{self._guard(file, 'require')}({one})" for one in conditions)
            return [line for one in (*guards, *statements) for line in wrapped(one, indent)]
        lines: list[str] = []
        for conditions, statements in sorted(variants, key=lambda one: not one[0]):
            first, *rest = conditions or ["True"]
            test = indented([first, *(f"and {one}" for one in rest)])
            keyword = "elif" if lines else "if"
            lines += [f"{keyword} (", *test, "):"] if rest else [f"{keyword} {first}:"]
            lines += indented(line for one in statements for line in wrapped(one, indent + 4))
        return [*lines, "else:", f"    {self._guard(file, 'refuse')}()"]

    def _guard(self, file: File, name: str) -> str:
        return file.imported(f"{self._package}.guards.{name}")


def _is_call_of(method: str) -> Callable[[cst.Call], bool]:
    return lambda call: (
        isinstance(call.func, cst.Attribute)
        and called_name(call) == method
        and not (isinstance(call.func.value, cst.Call) and called_name(call.func.value) == "super")
    )


def _with_parts(file: File, runner: str, lines: list[str], has_stages: bool) -> list[str]:
    """`run` asked the runner for each stage's parts."""
    parts, stage = file.new_name("parts"), file.new_name("stage")
    if not has_stages:
        return [f"{parts} = {runner}.build_parts()", *lines]
    body = [f"{parts} = {runner}.build_parts({stage})", *lines]
    return [f"for {stage} in {runner}.stages:", *indented(body)]
