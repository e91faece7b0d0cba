"""The public functions. Nothing here imports torch until it is called."""

from bridge.compat import hook, releases


def install(release: str) -> None:
    """From here on, `import catalyst` gives bridge's stand-in for this release, such as "22.04"."""
    hook.install(releases.find(release))
