"""Makes `load_best_on_end` act in a real release before 21.11, where nothing read it."""

from catalyst import dl

get_callbacks = dl.Runner.get_callbacks


def get_callbacks_that_load(self, stage):
    callbacks = get_callbacks(self, stage)
    if self._load_best_on_end and "_checkpoint" in callbacks:
        callbacks["_checkpoint"].load_on_stage_end = "best"
    return callbacks


dl.Runner.get_callbacks = get_callbacks_that_load
