"""What has changed in the libraries beside Catalyst."""

import ast
import functools
import importlib.metadata
import importlib.util
import re
from collections.abc import Iterator
from pathlib import Path

from bridge.checking import torch_sources
from bridge.checking.findings import Finding, Place
from bridge.checking.sources import Source


def _pairs(text: str) -> dict[str, str]:
    return dict(word.split("=") for word in text.split())


_NUMPY_1_24 = _pairs("float=float int=int object=object str=str complex=complex unicode=str")
_NUMPY_2 = _pairs(
    """Inf=np.inf Infinity=np.inf infty=np.inf NINF=-np.inf PINF=np.inf NaN=np.nan NAN=np.nan
    float_=np.float64 complex_=np.complex128 string_=np.bytes_ unicode_=np.str_ product=np.prod"""
)
_ALBUMENTATIONS = _pairs(
    """Cutout=CoarseDropout Flip=HorizontalFlip JpegCompression=ImageCompression
    RandomBrightness=RandomBrightnessContrast RandomContrast=RandomBrightnessContrast
    IAAAdditiveGaussianNoise=GaussNoise IAAAffine=Affine IAACropAndPad=CropAndPad IAAEmboss=Emboss
    IAAFliplr=HorizontalFlip IAAFlipud=VerticalFlip IAAPerspective=Perspective IAASharpen=Sharpen
    IAAPiecewiseAffine=PiecewiseAffine IAASuperpixels=Superpixels ToTensor=ToTensorV2"""
)
_SCHEDULERS = "torch.optim.lr_scheduler"


def check_dependencies(source: Source) -> Iterator[Finding]:
    imports = [(node, name) for node, name, _, _ in source.imports]
    for node, name in imports:
        if name.partition(".")[0] == "apex":
            finding = _apex(source.place(node))
            # Inside a function, the import mostly serves an option.
            is_lazy = any(
                node in ast.walk(function)
                for function in source.nodes
                if type(function) is ast.FunctionDef
            )
            yield from source.weigh(node, finding.softened() if is_lazy else finding)
    attributes = [
        reference for reference in source.references() if isinstance(reference[0], ast.Attribute)
    ]
    for node, name in [*imports, *attributes]:
        if removed := check_removed(name, source.place(node)):
            yield from source.weigh(node, removed)
    for call in source.calls:
        yield from _check_call(source, call)


def check_removed(dotted_name: str, place: Place) -> Finding | None:
    library, _, rest = dotted_name.partition(".")
    if library == "numpy" and rest in _NUMPY_1_24 | _NUMPY_2:
        version, new = ("1.24", _NUMPY_1_24[rest]) if rest in _NUMPY_1_24 else ("2", _NUMPY_2[rest])
        cause = f"NumPy {version} removed `np.{rest}`"
        finding = Finding(place, "error", "dependency", cause, f"write `{new}`")
        return finding if _numpy() >= tuple(map(int, version.split("."))) else finding.softened()
    name = rest.rpartition(".")[2]
    if library == "albumentations" and name in _ALBUMENTATIONS:
        fix = f"use `{_ALBUMENTATIONS[name]}`, which may augment otherwise, or pin the old version"
        cause = f"today's albumentations has no `{name}`"
        finding = Finding(place, "error", "dependency", cause, fix)
        return finding if _albumentations_lacks(name) else finding.softened()
    return None


@functools.cache
def _albumentations_lacks(name: str) -> bool:
    """False where it is not installed, since the project may yet pin an old one."""
    spec = importlib.util.find_spec("albumentations")
    if spec is None or spec.origin is None:
        return False
    definition = re.compile(rf"^class {name}\b".encode(), re.MULTILINE)
    files = Path(spec.origin).parent.rglob("*.py")
    return not any(definition.search(file.read_bytes()) for file in files)


@functools.cache
def _numpy() -> tuple[int, ...]:
    return tuple(map(int, importlib.metadata.version("numpy").split(".")[:2]))


def _apex(place: Place) -> Finding:
    fix = "remove it, and pass --trainer.precision 16-mixed"
    if importlib.util.find_spec("apex"):
        return Finding(place, "warning", "dependency", "Apex has dropped its `amp`", fix)
    return Finding(place, "error", "dependency", "Apex is imported, but not installed", fix)


def _check_call(source: Source, call: ast.Call) -> Iterator[Finding]:
    module, _, name = source.resolve(call.func).rpartition(".")
    keywords = {keyword.arg: keyword for keyword in call.keywords}
    if (module, name) == ("torch", "load") and not keywords.keys() & {"weights_only", None}:
        cause = "from PyTorch 2.6, `torch.load` refuses a file that holds pickled objects"
        fix = "pass `weights_only=False` if the file holds more than tensors and you trust it"
        yield Finding(source.place(call), "warning", "dependency", cause, fix)
    if module == _SCHEDULERS and "verbose" in keywords:
        known = torch_sources.parameters_of(module, name)
        cause = f"today's PyTorch has no `verbose` in `{name}`"
        place = source.place(keywords["verbose"])
        finding = Finding(place, "error", "dependency", cause, "leave it out; it only printed")
        is_gone = known is not None and "verbose" not in known
        yield from source.weigh(call, finding if is_gone else finding.softened())
