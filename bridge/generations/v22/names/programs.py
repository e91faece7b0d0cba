"""Catalyst's programs."""

from bridge.generations.common.program_names import COMMANDS, programs

NAMES = {
    **programs("contrib"),
    "bridge.programs.catalyst_run": """
        contrib.scripts.run.main contrib.scripts.run.parse_args
        process_configs run_from_config run_from_params
    """,
    "bridge.programs.catalyst_tune": "contrib.scripts.tune.main contrib.scripts.tune.parse_args",
}

LEFT_OUT = COMMANDS
