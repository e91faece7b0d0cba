"""`SupervisedRunner` before 19.09.5, with the signatures of its time."""

import inspect
from collections.abc import Mapping
from typing import Any

from bridge.errors import UsageError
from bridge.generations.common.batches import name_members
from bridge.generations.common.supervised import KeyedForward
from bridge.generations.v19.release import quirks
from bridge.generations.v19.supervised import SupervisedRunner

_TRAIN_ARGUMENTS = (
    *("model", "criterion", "optimizer", "loaders", "logdir", "callbacks", "scheduler"),
    *("num_epochs", "valid_loader", "main_metric", "minimize_metric", "verbose"),
    *("state_kwargs", "checkpoint_data", "fp16"),
)


def _signature_of_train() -> inspect.Signature:
    later = dict(inspect.signature(SupervisedRunner.train).parameters)
    del later["resume"]
    by_position = [later.pop(name) for name in ("self", *_TRAIN_ARGUMENTS)]
    by_name = (parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in later.values())
    return inspect.Signature([*by_position, *by_name])


class SupervisedRunnerWithoutResume(SupervisedRunner):
    def train(self, *args: Any, **kwargs: Any) -> None:
        """As in later releases, but `num_epochs` follows `scheduler`."""
        if len(args) > len(_TRAIN_ARGUMENTS):
            raise UsageError("`train` takes the arguments after `fp16` by name")
        if kwargs.get("resume") is not None:
            fix = "pass CheckpointCallback(resume=...), or choose a release from 19.09.5"
            raise UsageError("`train` has no `resume` in this Catalyst", fix=fix)
        super().train(**dict(zip(_TRAIN_ARGUMENTS, args, strict=False)), **kwargs)

    train.__signature__ = _signature_of_train()  # type: ignore[attr-defined]


class PredictingRunner(SupervisedRunnerWithoutResume):
    """Before 19.09.4, `predict_batch` is the forward pass, and does not move the batch."""

    def predict_batch(self, batch: Any, **kwargs: Any) -> Any:
        batch = name_members(batch, self.input_key, self.target_key, self.model)
        if not quirks().passes_dict_output_on:
            return KeyedForward.forward(self, batch, **kwargs)
        output = self._process_input(batch, **kwargs)
        if isinstance(output, list | tuple) and isinstance(self.output_key, list):
            return self._process_output_list(output)
        return output if isinstance(output, dict) else self._process_output_str(output)

    def predict_loader(  # type: ignore[override]
        self,
        loader: Any,
        resume: str | None = None,
        verbose: bool = False,
        state_kwargs: Mapping[str, Any] | None = None,
        fp16: Any = None,
        check: bool = False,
    ) -> Any:
        """The outputs of the runner's own model for a whole loader."""
        return super().predict_loader(
            self.model, loader, resume, verbose, state_kwargs, fp16, check
        )
