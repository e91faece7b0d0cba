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
    return {
        name: file for file in files for name in pattern.findall(file.read_text(encoding="utf-8"))
    }


@functools.cache
def parameters_of(module: str, name: str) -> dict[str, str] | None:
    """A class's keywords and their annotations; None where its own `__init__` does not show."""
    file = classes_in(module).get(name)
    classes = (
        node for node in (_parse(file).body if file else ()) if isinstance(node, ast.ClassDef)
    )
    for member in (member for cls in classes if cls.name == name for member in cls.body):
        if isinstance(member, ast.FunctionDef) and member.name == "__init__":
            named = [*member.args.args[1:], *member.args.kwonlyargs]
            typed = {
                argument.arg: ast.unparse(argument.annotation) if argument.annotation else ""
                for argument in named
            }
            return None if member.args.kwarg else typed
    return None


@functools.cache
def _parse(file: Path) -> ast.Module:
    return ast.parse(file.read_bytes())
