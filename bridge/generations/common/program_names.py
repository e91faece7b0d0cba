"""Rows of the name tables for Catalyst's programs, whose modules all follow one pattern."""

COMMANDS = {"COMMANDS": "Call the `main` of a module under `scripts`, or `build_parser()`."}
OTHER_SCRIPTS = "This subcommand is left out; run it to be told what replaces it."
IMAGE_HELPERS = "Preprocessor longest_max_size preserve_channel_dim py3round"


def programs(*packages: str) -> dict[str, str]:
    """The `__main__` modules of these packages."""
    words = (
        f"{package}.__main__.main={package}_main {package}.__main__.build_parser={package}_parser"
        for package in packages
    )
    return {"bridge.programs.entry_points": " ".join(words)}


def subcommand(name: str, packages: str, more: str = "") -> dict[str, str]:
    """The module `scripts.{name}` of these packages, with more than the usual three names."""
    words = (
        f"{package}.scripts.{name}.{word}"
        for package in packages.split()
        for word in ("build_args", "parse_args", "main", *more.split())
    )
    return {f"bridge.programs.{name}": " ".join(words)}
