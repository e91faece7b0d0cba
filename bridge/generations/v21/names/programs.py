"""Catalyst's programs and their subcommands."""

from bridge.generations.common.program_names import (
    COMMANDS,
    IMAGE_HELPERS,
    OTHER_SCRIPTS,
    programs,
    subcommand,
)

NAMES = {
    **programs("dl", "contrib"),
    **subcommand("run", "dl", "config_main=main"),
    **subcommand("tune", "dl"),
    **subcommand("swa", "dl"),
    **subcommand("tag2label", "contrib", "_prepare_df_from_dirs=prepare_df_from_dirs"),
    **subcommand("split_dataframe", "contrib"),
    **subcommand("process_images", "contrib", IMAGE_HELPERS),
    "bridge.programs.hydra_run": "dl.scripts.hydra_run.main",
    "bridge.generations.v21.hydra_command": "prepare_hydra_config",
}

LEFT_OUT = {**COMMANDS, "contrib.scripts": OTHER_SCRIPTS}
