"""Lookahead (Zhang et al., 2019)."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from torch.optim import Optimizer

from bridge.base.state import keys
from bridge.contrib.optimizers.base import Group
from bridge.errors import UsageError
from bridge.notices import notify


class Lookahead(Optimizer):
    """Every `k` steps of `optimizer`, slow weights move `alpha` of the way and replace the fast.

    As in Catalyst, the slow weights start as the fast ones after step 1, so they first move at
    step `k + 1`.
    """

    _state_keys = keys(just_loaded="_just_loaded")
    optimizer: Optimizer
    k: int
    alpha: float
    _fast: Optimizer
    _just_loaded = False

    def __init__(self, optimizer: Optimizer, k: int = 5, alpha: float = 0.5) -> None:
        # `Optimizer.__init__` would make groups of its own; this sets up only the hook tables.
        # Methods use `_fast`, since Lightning's wrapper gives `optimizer` another meaning.
        own = {"_fast": optimizer, "optimizer": optimizer, "k": k, "alpha": alpha}
        self.__setstate__({**own, "state": defaultdict(dict)})
        for group in self.param_groups:
            group["counter"] = 0

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("_fast", "optimizer", "k", "alpha", "state")}

    # Looked up each time, because loading a state replaces the inner optimizer's objects.
    @property
    def param_groups(self) -> list[Group]:
        return self._fast.param_groups

    @param_groups.setter
    def param_groups(self, groups: list[Group]) -> None:
        self._fast.param_groups = groups

    @property
    def defaults(self) -> dict[str, Any]:
        return self._fast.defaults

    @defaults.setter
    def defaults(self, defaults: dict[str, Any]) -> None:
        self._fast.defaults = defaults

    @property
    def fast_state(self) -> dict[Any, Any]:
        return self._fast.state

    def add_param_group(self, param_group: Group) -> None:
        param_group["counter"] = 0
        self._fast.add_param_group(param_group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        if self._just_loaded:
            self._just_loaded = False
            notify(
                "Lookahead goes on from its saved slow weights. From PyTorch 1.6 on Catalyst lost "
                "them on loading, so a run continued there took another course."
            )
        loss = self._fast.step() if closure is None else self._fast.step(closure)
        for group in self.param_groups:
            if group["counter"] == 0:
                self.update(group)
            group["counter"] = group["counter"] + 1 if group["counter"] + 1 < self.k else 0
        return loss

    def update(self, group: Group) -> None:
        """Move one group's slow weights, and set its parameters to them."""
        for parameter in group["params"]:
            fast, state = parameter.data, self.state[parameter]
            if "slow_param" not in state:
                state["slow_param"] = fast.clone()
            slow = state["slow_param"]
            fast.copy_(slow.add_((fast - slow) * self.alpha))

    def update_lookahead(self) -> None:
        """Call `update` on all groups now."""
        for group in self.param_groups:
            self.update(group)

    def state_dict(self) -> dict[str, Any]:
        fast, slow = self._fast.state_dict(), super().state_dict()
        return {
            "fast_state": fast["state"],
            "slow_state": slow["state"],
            "param_groups": fast["param_groups"],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if "slow_state" not in state_dict:
            raise UsageError(
                "this state was not saved by a Lookahead optimizer",
                fix="load it into the inner optimizer before wrapping that",
            )
        groups = state_dict["param_groups"]
        super().load_state_dict({"state": _slow_state_of(state_dict), "param_groups": groups})
        self._fast.load_state_dict({"state": state_dict["fast_state"], "param_groups": groups})
        self._just_loaded = bool(self.state)


def _slow_state_of(state_dict: dict[str, Any]) -> dict[int, Any]:
    """Return the slow weights under the keys that the saved groups give their parameters.

    Catalyst filed them under `id()`, but in the parameters' order, after any left from a resume.
    """
    keys = [key for group in state_dict["param_groups"] for key in group["params"]]
    saved = state_dict["slow_state"]
    if set(saved) <= set(keys):
        return saved
    return dict(zip(keys, list(saved.values())[-len(keys) :], strict=False))
