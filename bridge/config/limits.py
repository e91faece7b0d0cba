"""How large a config may be. docs/configs.md states these figures."""

from bridge.errors import ConfigError

FILE_BYTES = 2_000_000
DEPTH = 100
NUMBER_DIGITS = 1000
"""Python takes quadratic time to convert a long integer."""
REPEATED_VALUES = 200_000
REPEATED_CHARACTERS = 10_000_000
"""The most that aliases and merge keys may add to a file when they are expanded."""


def too_deep(where: str) -> ConfigError:
    problem = f"this is nested more than {DEPTH} levels deep, the limit for a config"
    return ConfigError(problem, where=where, fix="flatten it, or move the data to its own file")


def too_long_a_number(where: str) -> ConfigError:
    problem = f"this number has more than {NUMBER_DIGITS} digits, the limit for a config"
    return ConfigError(problem, where=where, fix="put it in quotes, if it is text")
