"""Catalyst's programs and their subcommands."""

from bridge.generations.common.program_names import (
    COMMANDS,
    IMAGE_HELPERS,
    OTHER_SCRIPTS,
    programs,
    subcommand,
)

NAMES = {
    **programs("dl", "contrib", "data"),
    **subcommand("run", "dl", "main_worker=main"),
    **subcommand("tune", "dl", "main_worker=main"),
    **subcommand("trace", "dl"),
    **subcommand("swa", "dl"),
    **subcommand("quantize", "dl"),
    **subcommand("tag2label", "contrib data", "_prepare_df_from_dirs=prepare_df_from_dirs"),
    **subcommand("split_dataframe", "contrib data"),
    **subcommand("process_images", "contrib data", IMAGE_HELPERS),
    "bridge.programs.hydra_run": "dl.scripts.hydra_run.main",
    "bridge.generations.v20.hydra_command": "dl.scripts.hydra_run.main_worker prepare_hydra_config",
    "bridge.generations.v20.hydra_experiment": "HydraConfigExperiment",
}

LEFT_OUT = {**COMMANDS, "contrib.scripts data.scripts": OTHER_SCRIPTS}
