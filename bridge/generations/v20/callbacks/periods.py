"""Whether the epoch at hand has a validation score to decide by."""

from bridge.generations.v20.state import StageFields
from bridge.generations.v20.view import View


def skips_validation(runner: StageFields) -> bool:
    return not View(runner).has_validated()
