"""Lets `load_on_stage_start` act in a stage named infer."""

from catalyst import dl

on_stage_start = dl.CheckpointCallback.on_stage_start


def load_in_any_stage(self, runner):
    is_infer, runner.is_infer_stage = runner.is_infer_stage, False
    on_stage_start(self, runner)
    runner.is_infer_stage = is_infer


dl.CheckpointCallback.on_stage_start = load_in_any_stage
