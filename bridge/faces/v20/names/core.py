"""Runners, experiments, the state, registries, and the callbacks that drive training."""

_FACE = "bridge.faces.v20"
_KINDS = "Callback Criterion Experiment Model Module Optimizer Runner Sampler Scheduler Transform"
_REGISTRIES = [*_KINDS.upper().split(), "GRAD_CLIPPER"]
_HOMES = ("registry.registries", "contrib.registry", "core.registry")

NAMES = {
    f"{_FACE}.callback": """
        core.callback.Callback ICallback CallbackNode CallbackOrder CallbackScope
        CallbackType=CallbackScope CallbackWrapper WrapperCallback=CallbackWrapper
        get_original_callback check_callback_isinstance
    """,
    f"{_FACE}.registry": " ".join(
        [
            "Registry",
            *(f"{name}S {name}={name}S" for name in _REGISTRIES),
            *(f"{home}.{kind}" for home in _HOMES for kind in _KINDS.split()),
        ]
    ),
    "bridge.config.registry": "RegistryException=RegistryError",
    "bridge.utils.seeding": "set_global_seed",
}
