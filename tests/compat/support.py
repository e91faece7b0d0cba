"""Writes docs/support.md from the name tables, the quirk tables and the cases: `make docs`."""

import csv
from collections import Counter, defaultdict
from pathlib import Path

from bridge import releases
from bridge.releases.names import NOT_PROVIDED, LeftOut, Origin, Provided, table_of
from tests.compat import gaps

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "support.md"
WORKS, LEFT_OUT, MISSING = "works", "left out on purpose", "missing"


def members(generation):
    return [it for it in releases.RELEASES if it.generation == generation]


def entry_of(generation, origin):
    """What serves a definition in the reference release, or else in the oldest."""
    table = table_of(generation)
    entries = [
        table.serve(origin, it) for it in (releases.REFERENCES[generation], members(generation)[0])
    ]
    return next((it for it in entries if it != LeftOut(NOT_PROVIDED)), entries[0])


def status_in(generation, dotted_name):
    table = table_of(generation)
    if table.has_module(dotted_name):
        return WORKS
    module, _, name = dotted_name.rpartition(".")
    if not table.has_module(module):
        return MISSING
    origin = table.names(module).get(name)
    if origin is None:
        starred = (__import__(it, fromlist=["*"]) for it in table.starred(module))
        return WORKS if any(hasattr(it, name) for it in starred) else MISSING
    if not origin.name or name == "__version__":
        return WORKS
    entry = entry_of(generation, origin)
    if isinstance(entry, Provided):
        return WORKS
    return MISSING if entry.advice == NOT_PROVIDED else LEFT_OUT


def import_statuses():
    """{(generation, name): status} of what 50 public projects import.

    Early 2020 is served by the 19.x package, so a 20.x row may be found there.
    """
    found = {}
    with (HERE / "imports.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            year = int(row["generation"][:2])
            statuses = [status_in(it, row["name"]) for it in ([20, 19] if year == 20 else [year])]
            found[year, row["name"]] = min(statuses, key=[WORKS, LEFT_OUT, MISSING].index)
    return found


def recorded_releases():
    cases = [path.parent for path in (HERE.parent / "parity" / "cases").rglob("case.json")]
    of_releases = (it for it in cases if it.parent.name[0].isdigit())
    runs = Counter(it.parent.name for it in of_releases if not it.name.startswith("table_"))
    return {releases.find(name): count for name, count in runs.items()}


def release_rows():
    recorded = recorded_releases()
    yield "| Face | Verified by a recorded run (cases) | From the source alone |"
    yield "| --- | --- | --- |"
    for generation in releases.GENERATIONS:
        every = members(generation)
        verified = ", ".join(f"{it.name} ({recorded[it]})" for it in every if it in recorded)
        others = ", ".join(it.name for it in every if it not in recorded)
        yield f"| `v{generation}` | {verified} | {others} |"


def area_of(origin):
    parts = origin.module.split(".")[1:]
    nested = parts[:1] in (["contrib"], ["dl"]) and len(parts) > 1
    return ".".join(parts[: 1 + nested]) or "catalyst"


def name_rows(generation):
    table, provided, left_out = table_of(generation), defaultdict(set), defaultdict(set)
    origins = {it for module in table.modules for it in table.names(module).values()}
    for origin in origins:
        if origin.name[:1] not in ("", "_") and origin.module.startswith("catalyst"):
            entry = entry_of(generation, origin)
            if isinstance(entry, Provided):
                provided[area_of(origin)].add(origin.name)
            elif entry.advice != NOT_PROVIDED:
                left_out[entry.advice].add(left_out_as(table, origin))
    first, *_, last = members(generation)
    yield f"\n## {first.name} to {last.name}\n\n| Defined in | Provided |\n| --- | --- |"
    yield from (f"| `{area}` | {', '.join(sorted(it))} |" for area, it in sorted(provided.items()))
    yield "\n| Left out | Instead |\n| --- | --- |"
    yield from sorted(f"| {', '.join(sorted(it))} | {advice} |" for advice, it in left_out.items())
    reasons = defaultdict(set)
    for name, reason in gaps.accepted(generation).items():
        reasons[reason].add(name.removeprefix("catalyst."))
    if reasons:
        yield "\n| Missing, or with another signature | Why |\n| --- | --- |"
        yield from sorted(f"| {', '.join(sorted(it))} | {why} |" for why, it in reasons.items())


def left_out_as(table, origin: Origin):
    """The name, or its module if that is left out whole."""
    parts = origin.module.split(".")[1:]
    prefixes = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
    whole = (it for it in prefixes if isinstance(table.entries.get(it), LeftOut))
    return next((f"`{it}.*`" for it in whole), origin.name)


def page():
    counts = Counter(import_statuses().values())
    total = sum(counts.values())
    lines = [
        "# Supported releases and names\n",
        "Generated by `make docs` from the name tables, the quirk tables and the parity cases.\n",
        "A name resolves by every module path that it had in its generation. One that is left out",
        "imports, and raises with its replacement when it is used. Of the",
        f"{total} imports in 50 public projects (`tests/compat/imports.tsv`, counted once a",
        f"generation), {counts[WORKS]} ({counts[WORKS] / total:.0%}) are provided,",
        f"{counts[LEFT_OUT]} are left out on purpose, and {counts[MISSING]} did not exist in the",
        "generation that the project was counted under.\n",
        "## Releases\n",
        *release_rows(),
        *(row for generation in releases.GENERATIONS for row in name_rows(generation)),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
