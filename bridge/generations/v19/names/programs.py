"""Catalyst's programs and their subcommands."""

from bridge.generations.common.program_names import (
    COMMANDS,
    IMAGE_HELPERS,
    OTHER_SCRIPTS,
    programs,
    subcommand,
)

_SAVED = "bridge.generations.v19.utils.saved"

NAMES = {
    **programs("dl", "contrib", "data"),
    **subcommand("run", "dl", "main_worker=main"),
    **subcommand("trace", "dl"),
    _SAVED: "trace_model_from_checkpoint",
    **subcommand(
        "tag2label",
        "contrib data",
        "prepare_df_from_dirs _prepare_df_from_dirs=prepare_df_from_dirs",
    ),
    **subcommand("split_dataframe", "contrib data"),
    **subcommand("process_images", "contrib data", IMAGE_HELPERS),
}

UNTIL = {"19.11.3": {_SAVED: "trace_model_from_checkpoint=trace_first_stage"}}

LEFT_OUT = {**COMMANDS, "contrib.scripts data.scripts": OTHER_SCRIPTS}
