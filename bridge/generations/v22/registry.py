"""`catalyst.registry`: it starts empty, since 22.x configs name everything by import path."""

from bridge.config.targets import TargetRegistry

REGISTRY = TargetRegistry()
