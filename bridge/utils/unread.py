"""Values that stay on their device until somebody needs them, and are then all read at once.

Reading a value makes the host wait for all that the device has queued. So inside a batch the
built-in parts hold an `Unread`, and queue what they would do with it. The loop settles the queue
every 50 steps and before a loader's end event. User code never meets an `Unread`: asking settles.
"""

import contextlib
import copy
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
import torch
import yaml
from torch import Tensor

from bridge.base.numbers import as_number

STEPS_PER_READ = 50
_BYTES_HELD = 2**26
_NUMPY_TYPES: dict[torch.dtype, Any] = {
    torch.float32: np.float32,
    torch.float64: np.float64,
    torch.float16: np.float16,
    torch.int64: np.int64,
    torch.int32: np.int32,
    torch.bool: np.bool_,
}
_PENDING: Any = object()


class _Backlog:
    def __init__(self) -> None:
        self.is_open = False
        """True inside a batch. At other times all is read at once."""
        self.steps = self.bytes = 0
        self.numbers: list[Unread] = []
        self.arrays: list[Unread] = []
        self.work: list[tuple[Any, ...]] = []


class _OfThread(threading.local):
    def __init__(self) -> None:
        self.backlog = _Backlog()


_thread = _OfThread()


def backlog() -> _Backlog:
    return _thread.backlog


class Unread:
    __slots__ = ("_value", "tensor")

    def __init__(self, tensor: Any = None) -> None:
        self.tensor, self._value = tensor, _PENDING

    @property
    def value(self) -> Any:
        if self._value is _PENDING:
            settle()
        if self._value is _PENDING:  # it waits in another thread's queue, or the block has failed
            tensor = self.tensor
            return self._value if tensor is None else self._read_alone(tensor)
        return self._value

    def _read_alone(self, tensor: Tensor) -> Any:
        return as_number(tensor)

    def __float__(self) -> float:
        return float(self.value)

    def __mul__(self, factor: Any) -> "Unread":
        return self if factor == 1 else Derived(lambda: self.value * factor)


class _UnreadCopy(Unread):
    __slots__ = ()

    def _read_alone(self, tensor: Tensor) -> Any:
        return tensor.cpu()


Real.register(Unread)  # so that `as_number` reads one, and does not pass it over


class Derived(Unread):
    """A function of unread values, which is called if and when somebody needs it."""

    __slots__ = ("_compute",)

    def __init__(self, compute: Callable[[], Any]) -> None:
        self.tensor, self._value, self._compute = None, _PENDING, compute

    @property
    def value(self) -> Any:
        if self._value is _PENDING:
            self._value = self._compute()
        return self._value


FIXED = frozenset({float, int, Unread, Derived})
"""The types of values that cannot change while they wait."""


def value_of(value: Any) -> Any:
    return value.value if isinstance(value, Unread) else value


def unread_number(value: Any, is_own: bool = False) -> Any:
    """`as_number`, perhaps later. Unless it `is_own`, the tensor may yet be changed in place."""
    kind = type(value)
    if kind is float or kind is Unread:
        return value
    if kind is Derived:
        return Derived(lambda: as_number(value.value))
    waiting = _thread.backlog
    if not (kind is Tensor and waiting.is_open and value.dtype in _NUMPY_TYPES):
        is_brief = kind is Tensor and waiting.is_open and value.dtype == torch.bfloat16
        return unread_number(value.detach().float(), True) if is_brief else as_number(value)
    if value.numel() != 1:
        return None
    if not is_own:
        value = (value.detach() if value.requires_grad else value).clone()
    unread = Unread(value)
    waiting.numbers.append(unread)
    return unread


def unread_copy(tensor: Tensor) -> Any:
    """A detached copy on the CPU, perhaps later."""
    waiting = _thread.backlog
    is_usual = type(tensor) is Tensor and tensor.layout == torch.strided and tensor.numel()
    if not (waiting.is_open and is_usual):
        return tensor.detach().to("cpu", copy=True)
    unread = _UnreadCopy(tensor.detach().clone(memory_format=torch.contiguous_format))
    waiting.arrays.append(unread)
    waiting.bytes += tensor.nbytes
    return unread


def when_read(work: Callable[..., Any], *arguments: Any) -> None:
    """Call a function, in its turn, once all that is unread now has been read."""
    waiting = _thread.backlog
    if waiting.is_open or waiting.work:
        waiting.work.append((work, arguments))
    else:
        work(*arguments)


def with_copies(work: Callable[..., Any], *tensors: Tensor) -> None:
    """Call a function with copies on the CPU, perhaps later."""
    copies = [unread_copy(it) for it in tensors]
    when_read(lambda: work(*map(value_of, copies)))


def in_case(condition: Tensor, work: Callable[[], Any]) -> None:
    """A check of the data, which may then speak up some steps late."""
    holds = unread_number(condition, is_own=True)
    when_read(lambda: value_of(holds) and work())


def entries_of(names: Iterable[str], compute: Callable[[], Mapping[str, Any]]) -> dict[str, Any]:
    """The entries of a dict that is computed if and when somebody needs one."""
    whole = Derived(compute)
    return {name: Derived(lambda name=name: whole.value[name]) for name in names}  # type: ignore[misc]


def count_step() -> None:
    waiting = _thread.backlog
    waiting.steps += 1
    if waiting.steps >= STEPS_PER_READ or waiting.bytes > _BYTES_HELD:
        settle()


def settle() -> None:
    """Read all that is unread, and do the work that waited for it."""
    waiting = _thread.backlog
    numbers, arrays, work, was_open = waiting.numbers, waiting.arrays, waiting.work, waiting.is_open
    waiting.numbers, waiting.arrays, waiting.work = [], [], []
    waiting.steps = waiting.bytes = 0
    waiting.is_open = False
    turns = iter(work)
    try:
        _read(numbers, arrays)
        for function, arguments in turns:
            function(*arguments)
    except BaseException:  # a late complaint, or Ctrl-C, which mostly comes during the wait
        for function, arguments in turns:  # logs and meters still get what they are owed
            with contextlib.suppress(Exception):
                function(*arguments)
        raise
    finally:
        waiting.is_open = was_open


@contextlib.contextmanager
def at_once() -> Iterator[None]:
    """For a stage that may run inside a batch of another."""
    settle()
    waiting = _thread.backlog
    was_open, waiting.is_open = waiting.is_open, False
    try:
        yield
    finally:
        waiting.is_open = was_open


def _read(numbers: list[Unread], arrays: list[Unread]) -> None:
    """All values of a device cross as one row of bytes."""
    alike: dict[Any, list[Unread]] = {}
    for number in numbers:
        tensor = number.tensor
        alike.setdefault((tensor.device, tensor.dtype, tensor.ndim), []).append(number)
    blocks: list[tuple[Tensor, Any]] = [(it.tensor, it) for it in arrays]
    blocks += ((_stacked([it.tensor for it in group]), group) for group in alike.values())
    for device in {tensor.device for tensor, _ in blocks}:
        own = [it for it in blocks if it[0].device == device]
        rows = [tensor.view(-1).view(torch.uint8) for tensor, _ in own]
        content, start = torch.cat(rows).numpy(force=True), 0
        for tensor, receiver in own:
            _hand_out(content[start : (start := start + tensor.nbytes)].copy(), tensor, receiver)


def _stacked(tensors: list[Tensor]) -> Tensor:
    if tensors[0].dtype != torch.float16:
        return torch.stack(tensors)
    return torch.stack([it.float() for it in tensors])  # bfloat16's autocast refuses these


def _hand_out(content: np.ndarray[Any, Any], like: Tensor, receiver: Any) -> None:
    if isinstance(receiver, Unread):
        receiver._value = torch.from_numpy(content).view(like.dtype).view(like.shape)
        receiver.tensor = None
    else:
        values = content.view(_NUMPY_TYPES[like.dtype]).astype(float).tolist()
        for number, value in zip(receiver, values, strict=True):
            number._value = value


class BatchValues(dict[Any, Any]):
    """A batch's metrics by name. Whatever way one is asked for, it is read first."""

    __slots__ = ()

    def __getitem__(self, name: Any) -> Any:
        value = dict.__getitem__(self, name)
        return value.value if isinstance(value, Unread) else value

    def __iter__(self) -> Iterator[Any]:
        """With this override, `dict(values)` and `**values` go through `__getitem__`."""
        return dict.__iter__(self)

    def get(self, name: Any, default: Any = None) -> Any:
        return value_of(dict.get(self, name, default))

    def __reduce__(self) -> Any:
        """`torch.load` trusts this class by default, and would refuse a call of `dict`."""
        return OrderedDict, (), None, None, iter(self.items())

    def __copy__(self) -> dict[Any, Any]:
        return dict(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[Any, Any]:
        return copy.deepcopy(dict(self), memo)

    def __eq__(self, other: object) -> bool:
        return dict(self) == (dict(other) if isinstance(other, BatchValues) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = None


def _after_reading(method: Callable[..., Any]) -> Callable[..., Any]:
    def reading(self: BatchValues, *args: Any) -> Any:
        self.update({name: it.value for name, it in dict.items(self) if isinstance(it, Unread)})
        return method(self, *args)

    return reading


for _name in ("items", "values", "pop", "popitem", "setdefault", "copy", "__repr__", "__or__"):
    setattr(BatchValues, _name, _after_reading(getattr(dict, _name)))
for _dumper in (yaml.SafeDumper, yaml.Dumper):  # they go by the exact type
    _dumper.add_representer(BatchValues, _dumper.represent_dict)


def put(metrics: Any, values: Mapping[Any, Any]) -> None:
    """`metrics.update(values)`. A dict of the user's gets no unread value."""
    if type(metrics) is not BatchValues:
        values = {name: value_of(it) for name, it in values.items()}
    metrics.update(values)


def as_they_are(metrics: Mapping[Any, Any]) -> Iterable[tuple[Any, Any]]:
    """The items, of which some may be `Unread`."""
    return dict.items(metrics) if type(metrics) is BatchValues else metrics.items()


def subset(metrics: Mapping[Any, Any], names: Iterable[Any]) -> BatchValues:
    values = dict(as_they_are(metrics))
    return BatchValues({name: values[name] for name in names if name in values})


def unread_numbers(metrics: Mapping[Any, Any]) -> dict[Any, Any]:
    """`unread_number` of each metric. What is not a single number becomes None."""
    return {
        name: it if type(it) is float else unread_number(it) for name, it in as_they_are(metrics)
    }


class Settled:
    """An attribute whose value is updated late, until code asks for it or replaces it.

    Its owner goes by `vars(self)`, and updates at once if `_is_watched`.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, holder: Any, owner: type | None = None) -> Any:
        if holder is None:
            return self
        if self._name not in vars(holder):
            raise AttributeError(self._name)
        _start_watching(holder)
        return vars(holder)[self._name]

    def __set__(self, holder: Any, value: Any) -> None:
        if self._name in vars(holder):
            _start_watching(holder)
        vars(holder)[self._name] = value


def _start_watching(holder: Any) -> None:
    if not vars(holder).get("_is_watched"):
        vars(holder)["_is_watched"] = True
        settle()
