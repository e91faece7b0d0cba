"""What libraries have removed without an exact replacement, and the versions that still have it.

`make test-old-libraries` installs each set of requirements, and tries what it is named for.
"""

import re
from typing import NamedTuple

ALBUMENTATIONS = "albumentations==1.3.1"
_NUMPY = "numpy==1.26.4"
_WITH_IMGAUG = f"{ALBUMENTATIONS} imgaug==0.4.0 {_NUMPY}"
_PANDAS = f"pandas==1.5.3 {_NUMPY}"


class Removal(NamedTuple):
    """`names` are those of a module of `library`, a class's `Class.method`, or a submodule's."""

    library: str
    names: str
    """Separated by spaces. `Old=New` names a successor, which may behave otherwise."""

    requirements: str | None
    """None where no version that has them installs on today's Python."""


REMOVALS = (
    Removal(
        "albumentations",
        """Cutout=CoarseDropout Flip=HorizontalFlip JpegCompression=ImageCompression
        RandomBrightness=RandomBrightnessContrast RandomContrast=RandomBrightnessContrast
        augmentations.transforms augmentations.functional""",
        ALBUMENTATIONS,
    ),
    Removal(
        "albumentations",
        """IAAAdditiveGaussianNoise=GaussNoise IAAAffine=Affine IAACropAndPad=CropAndPad
        IAAEmboss=Emboss IAAFliplr=HorizontalFlip IAAFlipud=VerticalFlip IAAPerspective=Perspective
        IAASharpen=Sharpen IAAPiecewiseAffine=PiecewiseAffine IAASuperpixels=Superpixels imgaug""",
        _WITH_IMGAUG,
    ),
    Removal("albumentations", "ToTensor=ToTensorV2", f"albumentations==0.5.2 {_NUMPY}"),
    Removal("albumentations", "torch=albumentations.pytorch", None),
    Removal(
        "numpy",
        """in1d=isin asfarray=asarray cast=asarray find_common_type=result_type msort=sort
        issubclass_ issubsctype obj2sctype sctypes""",
        _NUMPY,
    ),
    Removal("numpy", "asscalar=ndarray.item alen=len math=math warnings=warnings", None),
    Removal(
        "pandas",
        """DataFrame.append=concat Series.append=concat DataFrame.iteritems=items
        Series.iteritems=items DataFrame.applymap=map DataFrame.lookup DataFrame.mad Series.mad
        Int64Index=Index Float64Index=Index np=numpy datetime value_counts=Series.value_counts""",
        _PANDAS,
    ),
    Removal(
        "pandas", "DataFrame.ix=loc DataFrame.as_matrix=to_numpy Series.as_matrix=to_numpy", None
    ),
    Removal("transformers", "AdamW=torch.optim.AdamW", "transformers==4.49.0"),
    Removal("PIL", "ANTIALIAS=LANCZOS LINEAR=BILINEAR CUBIC=BICUBIC", "pillow==9.5.0"),
    Removal("sklearn", "externals.joblib=joblib", None),
    Removal("torch", "_six=collections.abc", None),
)
# For any other name or argument that these have lost, as they were when Catalyst was last released.
_OF_THE_TIME = {"albumentations": ALBUMENTATIONS, "pandas": _PANDAS}
_DISTRIBUTIONS = {
    "albumentations": "albumentations",
    "cv2": "opencv-python",
    "efficientnet_pytorch": "efficientnet-pytorch",
    "hydra": "hydra-core",
    "PIL": "pillow",
    "pytorch_toolbelt": "pytorch-toolbelt",
    "segmentation_models_pytorch": "segmentation-models-pytorch",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "PyYAML",
    **{name: name for name in ("pandas", "timm", "torchvision", "transformers")},
}


def pin(requirements: str) -> str:
    return f"`pip install {requirements}`, which has the old behaviour"


def how_to_install(library: str) -> str:
    """A package's name is never guessed from a module's, since it may be a stranger's."""
    if library in _DISTRIBUTIONS:
        return f"pip install {_DISTRIBUTIONS[library]}"
    return f"install the package that provides `{library}`, or run where it can be imported"


def known_advice(dotted_name: str) -> str | None:
    """Return what to do about a name in `REMOVALS`, by whichever module it is reached."""
    library, _, rest = dotted_name.partition(".")
    for removal in (removal for removal in REMOVALS if removal.library == library):
        for old, _, new in (word.partition("=") for word in removal.names.split()):
            if re.search(rf"(^|\.){re.escape(old)}$", rest):
                ways = [pin(removal.requirements)] if removal.requirements else []
                ways += [f"use `{new}`, which may behave otherwise"] if new else []
                return "; or ".join(ways)
    return None


def general_advice(library: str) -> str | None:
    requirements = _OF_THE_TIME.get(library)
    return requirements and f"if the code is for an earlier {library}: {pin(requirements)}"
