"""The installed PyTorch's optimizers, schedulers and modules, read from its source files."""

import ast
import functools
import importlib.util
import re
from pathlib import Path

_FILES = {
    "torch.optim": "optim/[a-z]*.py",
    "torch.optim.lr_scheduler": "optim/lr_scheduler.py",
    "torch.nn": "nn/modules/[a-z]*.py",
    "torch.nn.modules": "nn/modules/[a-z]*.py",
    "torch.nn.modules.loss": "nn/modules/loss.py",
    "torch.utils.data": "utils/data/[a-z]*.py",
}


@functools.cache
def classes_in(module: str) -> dict[str, Path]:
    """Empty where the source is not at hand."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None or module not in _FILES:
        return {}
    files = sorted(Path(spec.origin).parent.glob(_FILES[module]))
    pattern = re.compile(r"^class (\w+)", re.MULTILINE)
    return {name: it for it in files for name in pattern.findall(it.read_text(encoding="utf-8"))}


@functools.cache
def parameters_of(module: str, name: str) -> dict[str, str] | None:
    """A class's keywords and their annotations; None where its own `__init__` does not show."""
    file = classes_in(module).get(name)
    classes = (it for it in (_parse(file).body if file else ()) if isinstance(it, ast.ClassDef))
    for member in (member for it in classes if it.name == name for member in it.body):
        if isinstance(member, ast.FunctionDef) and member.name == "__init__":
            named = [*member.args.args[1:], *member.args.kwonlyargs]
            typed = {it.arg: ast.unparse(it.annotation) if it.annotation else "" for it in named}
            return None if member.args.kwarg else typed
    return None


@functools.cache
def _parse(file: Path) -> ast.Module:
    return ast.parse(file.read_bytes())
