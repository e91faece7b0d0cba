"""The libraries that a config names by a prefix, as in `A.Normalize`."""

from bridge.base.extras import is_installed
from bridge.libraries.removals import how_to_install, known_advice

LIBRARY_OF_PREFIX = {
    **dict.fromkeys(("A", "albu", "albumentations"), "albumentations"),
    "smp": "segmentation_models_pytorch",
}


def advice_for_prefixed(name: str) -> str | None:
    """For a name that was not found, if its library is missing or has removed it."""
    prefix, _, rest = name.partition(".")
    if not rest or (library := LIBRARY_OF_PREFIX.get(prefix)) is None:
        return None
    advice = known_advice(f"{library}.{rest}")
    if is_installed(library):
        return advice
    return f"it needs `{library}`, which is not installed: {advice or how_to_install(library)}"
