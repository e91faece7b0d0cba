"""Linux's Landlock, by which any process can give up its right to write outside some folders."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_FOR_VERSION, _RULE_PATH_BENEATH, _PR_SET_NO_NEW_PRIVS = 1, 1, 38
_WRITE_FILE, _REMOVE_AND_MAKE, _REFER, _TRUNCATE = 1 << 1, 0x1FF << 4, 1 << 13, 1 << 14


def is_available() -> bool:
    return _version() > 0


def allow_writes_only_in(folders: Iterable[str | os.PathLike[str]]) -> None:
    """For good, in this thread and in every thread and process that it starts."""
    version = _version()
    rights = _WRITE_FILE | _REMOVE_AND_MAKE | _REFER * (version > 1) | _TRUNCATE * (version > 2)
    ruleset = _call("syscall", _CREATE_RULESET, struct.pack("=Q", rights), 8, 0)
    for folder in filter(os.path.isdir, folders):
        descriptor = os.open(folder, os.O_PATH)
        rule = struct.pack("=Qi", rights, descriptor)
        _call("syscall", _ADD_RULE, ruleset, _RULE_PATH_BENEATH, rule, 0)
        os.close(descriptor)
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _version() -> int:
    try:
        is_linux = sys.platform == "linux"
        return _call("syscall", _CREATE_RULESET, 0, 0, _ASK_FOR_VERSION) if is_linux else 0
    except OSError:
        return 0


def _call(function: str, *arguments: int | bytes) -> int:
    words = (
        ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments
    )
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
