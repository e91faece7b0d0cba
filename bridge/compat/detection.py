"""Which release a config was written for, when the user does not say."""

from bridge.compat import releases
from bridge.config.config import Config


def release_of(config: Config) -> tuple[releases.Release, str]:
    """The release, and the reason for choosing it."""
    data = config.data
    if "run" in data and "stages" not in data:
        return releases.current(22), "the config has a `run` list"
    if "stages" in data and "runner" not in data:
        return releases.current(19), "the config has `stages`, and no `runner`"
    raise config.error(
        (),
        "this has neither the `stages` of a Catalyst 19 config nor the `run` of a 22 one",
        fix="pass all of the project's config files, or name the release with --catalyst",
    )
