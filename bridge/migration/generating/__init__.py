"""Writes the Lightning code for recipes. A front end says where their parts come from."""

from bridge.migration.generating.handover import Handover
from bridge.migration.generating.project import GeneratedStage, Generator
from bridge.migration.generating.values import Call, as_source, written_as
from bridge.migration.generating.writer import Parts, Writer

__all__ = [
    "Call",
    "GeneratedStage",
    "Generator",
    "Handover",
    "Parts",
    "Writer",
    "as_source",
    "written_as",
]
