"""The two classes called `ToTensor` up to 20.07."""

from typing import Any

from bridge.data.albumentations import ImageToTensor
from bridge.data.transforms import image_to_tensor


class ToTensor(ImageToTensor):
    """`contrib.data.ToTensor` takes an array; `contrib.data.cv.ToTensor` takes keywords.

    Later releases export one class by both paths, so the name table has one entry for them.
    """

    def __call__(self, *args: Any, **data: Any) -> Any:
        return image_to_tensor(*args) if args else super().__call__(**data)
