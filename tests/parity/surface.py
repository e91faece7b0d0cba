"""Records the names and signatures of the real Catalyst releases: `python tests/parity/surface.py`.

  bridge/releases/surface/vNN.json      which module had which name, for the import hook
  bridge/releases/surface/history.json  which releases had each name and signature, for detection
  bridge/releases/surface/calls.json    what called each private method, for subclasses' overrides
  tests/compat/signatures/vNN.json    the signatures by defining module, for the test of gaps

The sources are parsed, never run, so names behind optional dependencies count too. Where releases
disagree about what a name is, the generation's reference wins, then the latest.
"""

import ast
import json
import os
import subprocess
import tempfile
import warnings
from pathlib import Path

from private_calls import PrivateCalls

HERE = Path(__file__).resolve().parent
ORACLE_HOME = Path(os.environ.get("ORACLE_HOME", Path(tempfile.gettempdir(), "catalyst-oracle")))
INCIDENTAL = {"logger", "LOG", "LOGGER", "T"}
PASSED_ON = {("multiprocessing.pool", "Pool")}  # from a module to its package
ONCE_A_CLASS = {"State"}  # later another name of a class, so the release decides what it is
METHODS = {"train", "infer", "predict_loader", "evaluate_loader", "trace"}


def statements(body):
    """Top-level statements, those under `if` and `try` included."""
    for node in body:
        if isinstance(node, ast.If):
            if "__name__" not in ast.unparse(node.test):
                yield from statements(node.body + node.orelse)
        elif isinstance(node, ast.Try):
            yield from statements(node.body + node.orelse)
        else:
            yield node


class Release:
    """One release's modules. A name maps to (origin module, name there); "" is the module."""

    def __init__(self, version):
        self.version, home = version, ORACLE_HOME / version
        if not home.exists():
            subprocess.run([HERE / "oracle" / "catalyst", version, "-c", "pass"], check=True)
        self.files = {
            ".".join(path.relative_to(home).with_suffix("").parts).removesuffix(".__init__"): path
            for path in sorted((home / "catalyst").rglob("*.py"))
            if "tests" not in path.relative_to(home).parts
        }
        self.trees = {name: ast.parse(path.read_bytes()) for name, path in self.files.items()}
        self.names, self.listed = {}, {}
        # Import cycles leave a first reading incomplete.
        for _ in range(4):
            for module in self.files:
                self.read(module)

    def read(self, module):
        names = self.names.setdefault(module, {})
        for node in statements(self.trees[module].body):
            if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                names[node.name] = (module, node.name)
            elif isinstance(node, ast.ImportFrom):
                names.update(self.imported(module, node))
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    if alias.asname and alias.name in self.files:
                        names[alias.asname] = (alias.name, "")
            elif isinstance(node, (ast.Assign, ast.AnnAssign)):
                self.assign(module, node)
            elif isinstance(node, ast.AugAssign) and ast.unparse(node.target) == "__all__":
                self.listed[module] += [item.value for item in node.value.elts]

    def assign(self, module, node):
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            name = getattr(target, "id", "__")
            if name == "__all__":
                items = getattr(node.value, "elts", [])
                self.listed[module] = [getattr(it, "id", None) or it.value for it in items]
            elif name == "__version__" or not (name.startswith("__") or name in INCIDENTAL):
                self.names[module][name] = (module, name)

    def imported(self, module, node):
        is_package = self.files[module].name == "__init__.py"
        source = node.module or ""
        if node.level:
            parents = module.split(".")[: (int(is_package) - node.level) or None]
            source = ".".join([*parents, *filter(None, [source])])
        found = {}
        if is_package and source.startswith(f"{module}."):
            child = source.removeprefix(f"{module}.").split(".")[0]
            # Importing a submodule replaces another's that a star brought under the same name.
            if not self.names[module].get(child, ("", ""))[1]:
                found[child] = (f"{module}.{child}", "")
        for alias in node.names:
            if alias.name == "*":
                found |= self.starred(source)
            elif alias.asname in ONCE_A_CLASS and alias.name == "IRunner":
                found[alias.asname] = (module, alias.asname)
            elif origin := self.origin(source, alias.name, is_package):
                found[alias.asname or alias.name] = origin
        return found

    def origin(self, source, name, is_package):
        if name in self.names.get(source, {}):
            return self.names[source][name]
        if f"{source}.{name}" in self.files:
            return f"{source}.{name}", ""
        stars = [star for star in self.names.get(source, {}) if star.startswith("*")]
        if stars and hasattr(__import__(stars[0][1:], fromlist=["*"]), name):
            return stars[0][1:], name
        is_exported = (source, name) in PASSED_ON or (is_package and source.startswith("torch"))
        return (source, name) if is_exported else None

    def starred(self, source):
        if source not in self.files:
            return {f"*{source}": (source, "*")}
        names = self.names.get(source, {})
        wanted = self.listed.get(source) or [name for name in names if not name.startswith("_")]
        return {name: names[name] for name in wanted if name in names}


def parameters(function, skip):
    """`a, b=1, *args, c=None, **kwargs`. A default that is no literal is written `...`."""

    def text(argument, default):
        try:
            return argument.arg + ("" if default is None else f"={ast.literal_eval(default)!r}")
        except ValueError:
            return f"{argument.arg}=..."

    given = function.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    words = [*map(text, given.args, defaults)][skip:]
    if given.vararg or given.kwonlyargs:
        words.append(f"*{given.vararg.arg if given.vararg else ''}")
    words += map(text, given.kwonlyargs, given.kw_defaults)
    return ", ".join(words + ([f"**{given.kwarg.arg}"] if given.kwarg else []))


def signatures_of(releases):
    """{function, class or class.method: {parameters: "the releases that had them"}}."""
    found = {}
    for release in releases:
        for module, tree in release.trees.items():
            for name, text in definitions(tree):
                variants = found.setdefault(f"{module}:{name}", {})
                variants[text] = f"{variants.get(text, '')} {release.version}".strip()
    return found


def definitions(tree):
    for node in statements(tree.body):
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            yield node.name, parameters(node, 0)
        for member in node.body if isinstance(node, ast.ClassDef) else ():
            if getattr(member, "name", "") == "__init__":
                yield node.name, parameters(member, 1)
            elif getattr(member, "name", "") in METHODS and node.name.endswith("Runner"):
                yield f"{node.name}.{member.name}", parameters(member, 1)


def as_spans(versions, order):
    """`20.3 20.4 20.5` as `20.3-20.5`."""
    spans = []
    for position in sorted(map(order.index, set(versions.split()))):
        if spans and spans[-1][1] == position - 1:
            spans[-1][1] = position
        else:
            spans.append([position, position])
    return " ".join(f"{order[first]}-{order[last]}" for first, last in spans)


def write_rows(path, rows):
    lines = [f"{json.dumps(key)}: {json.dumps(row)}" for key, row in sorted(rows.items())]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def surface_of(releases):
    """{module: {origin: "name alias=name module_alias= *"}}, over all the releases."""
    merged = {}
    for release in reversed(releases):
        for module, names in release.names.items():
            merged.setdefault(module, {}).update(names)
    for module in list(merged):  # folders without an __init__.py
        while module := module.rpartition(".")[0]:
            merged.setdefault(module, {})
    surface = {}
    for module, names in sorted(merged.items()):
        origins = surface[module] = {}
        for name, (origin, original) in sorted(names.items()):
            if (origin, original) != (f"{module}.{name}", ""):
                word = original if original in (name, "*") else f"{name}={original}"
                origins[origin] = f"{origins.get(origin, '')} {word}".strip()
    return surface


def history_of(real, order):
    """{module: {spans: "names"}}, and {"Name()": {parameters: spans}} whatever the module."""
    had, history = {}, {}
    for release in real:
        for module, names in release.names.items():
            parent, _, child = module.rpartition(".")
            for key in [(parent, child), *((module, name) for name in names)]:
                had[key] = f"{had.get(key, '')} {release.version}"
    for (module, name), versions in sorted(had.items()):
        if module and not module.startswith("catalyst.rl") and not name.startswith(("_", "*")):
            row = history.setdefault(module, {})
            spans = as_spans(versions, order)
            row[spans] = f"{row.get(spans, '')} {name}".strip()
    calls = {}
    for key, variants in signatures_of(real).items():
        name, dot, method = key.partition(":")[2].partition(".")
        for text, versions in variants.items() if not key.startswith("catalyst.rl") else ():
            row = calls.setdefault(f"{dot + method or name}()", {})
            brief = without_default_values(text)
            row[brief] = f"{row.get(brief, '')} {versions}"
    for name, row in calls.items():
        history[name] = {text: as_spans(versions, order) for text, versions in row.items()}
    return history


def calls_of(real, order):
    """{class: {spans: "method<caller,caller ..."}}. `*` is a caller outside the class."""
    had, found = {}, {}
    for release in real:
        for name, method, callers in PrivateCalls(release, statements).rows():
            key = name, f"{method}<{','.join(sorted(callers))}"
            had[key] = f"{had.get(key, '')} {release.version}"
    for (name, word), versions in sorted(had.items()):
        row, spans = found.setdefault(name, {}), as_spans(versions, order)
        row[spans] = f"{row.get(spans, '')} {word}".strip()
    return found


def without_default_values(text):
    given = ast.parse(f"def function({text}): ...").body[0].args
    given.defaults = [ast.Constant(0) for _ in given.defaults]
    given.kw_defaults = [default and ast.Constant(0) for default in given.kw_defaults]
    return ast.unparse(given)


def main():
    from bridge.releases import REFERENCES, RELEASES

    root = HERE.parents[1]
    real = {it: Release(".".join(map(str, it.numbers))) for it in RELEASES}
    order = [release.version for release in real.values()]
    write_rows(root / "bridge/releases/surface/history.json", history_of(real.values(), order))
    write_rows(root / "bridge/releases/surface/calls.json", calls_of(real.values(), order))
    for generation, reference in REFERENCES.items():
        members = [real[it] for it in reversed(RELEASES) if it.generation == generation]
        members.sort(key=lambda release: release is not real[reference])
        write_rows(root / f"bridge/releases/surface/v{generation}.json", surface_of(members))
        signatures = {
            name: {text: as_spans(had, order) for text, had in variants.items()}
            for name, variants in signatures_of(members).items()
            if not name.startswith("catalyst.rl")
        }
        write_rows(root / f"tests/compat/signatures/v{generation}.json", signatures)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
