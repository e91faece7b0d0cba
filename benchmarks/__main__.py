"""`python -m benchmarks [PART...]` prints the tables of docs/performance.md."""

import argparse
import compileall
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median

from benchmarks.workers import (
    RELEASES,
    ROOT,
    Timing,
    bridge,
    bridge_run,
    plain_python,
    real_catalyst,
    started,
    time_ranks,
    time_steps,
)

_CEILINGS = dict(zip(RELEASES, (0.8, 0.8, 1.5, 0.9), strict=True))
_CEILING_OF_PORT = 0.35
_CEILING_OF_DDP = 1.1
_CEILINGS_OF_SAVING = {"21.12": 1.5}
_EPOCHS_OF_SAVING = (1, 7)
_STEPS_OF_RANKS = (10, 110)
_MODELS = {"resnet": (3, 18), "transformer": (10, 70)}
# Else glibc hands back and faults in megabytes at each step, as many as a process's luck has it.
_STEADY_HEAP = (f"MALLOC_TRIM_THRESHOLD_={2**30}", f"MALLOC_MMAP_THRESHOLD_={2**25}")
_PAIRS = {
    f"{name} {release}": command(release)
    for release in RELEASES
    for name, command in (("Catalyst", real_catalyst), ("bridge", bridge))
}


def _print_table(*rows: Iterable[object]) -> None:
    head, *body = ([str(it) for it in row] for row in rows)
    lines = (f"| {' | '.join(it)} |" for it in (head, ["---"] * len(head), *body))
    print("", *lines, sep="\n", flush=True)


def _against(ratio: float, ceiling: float) -> str:
    return f"{ratio:.2f} ({'within' if ratio <= ceiling else 'OVER'} {ceiling})"


def steps(repeats: int) -> None:
    others = {"Lightning port": "lightning_port", "Lightning, no logging": "lightning_bare"}
    commands = {"Plain PyTorch": plain_python("plain"), **_PAIRS}
    timer = ["--trainer.max_time", "01:00:00:00"]
    commands[f"bridge {RELEASES[-1]} with a Lightning callback"] = bridge(RELEASES[-1], *timer)
    with started(commands | {name: plain_python(it) for name, it in others.items()}) as workers:
        timings = time_steps(workers, "mlp", 200, 2200, repeats)
    rows = []
    for name, timing in timings.items():
        shares = ["", ""]
        if (release := name.removeprefix("bridge ")) in RELEASES:
            rivals = {f"Catalyst {release}": _CEILINGS[release], "Lightning port": _CEILING_OF_PORT}
            shares = [_against(timing.median / timings[k].median, it) for k, it in rivals.items()]
        ratio = timing.median / timings["Plain PyTorch"].median
        rows.append([name, timing.describe(1e-6), f"{ratio:.2f}", *shares])
    _print_table(
        ["MLP", "µs per step", "Times plain", "Times its release", "Times the port"], *rows
    )


def models(repeats: int) -> None:
    half, latest = ["--trainer.precision", "bf16-mixed"], RELEASES[-1]
    options = {
        f"bridge {latest}, bf16-mixed": bridge(latest, *half),
        f"bridge {latest}, --compile": bridge(latest, "--compile"),
        f"bridge {latest}, both": bridge(latest, "--compile", *half),
    }
    commands = {"Plain PyTorch": plain_python("plain"), **_PAIRS, **options}
    with started({name: ["env", *_STEADY_HEAP, *it] for name, it in commands.items()}) as workers:
        columns = [time_steps(workers, task, *it, repeats) for task, it in _MODELS.items()]
    rows = ([name, *(it[name].describe(1e-3, 1) for it in columns)] for name in workers)
    _print_table(["ms per step", *_MODELS], *rows)


def ranks(repeats: int) -> None:
    """By the clock, since a rank that waits for the other uses no CPU time."""
    two = ["--trainer.accelerator", "cpu", "--trainer.devices", "2"]
    stock, script = "Lightning DDP", ["-m", "benchmarks.ranks"]
    starts = {
        stock: [sys.executable, *script, "lightning_ddp"],
        f"bridge {RELEASES[-1]}": [*bridge_run(RELEASES[-1], *two), *script, "catalyst"],
    }
    lengths = [str(it) for it in _STEPS_OF_RANKS]
    commands = {name: ["env", *_STEADY_HEAP, *it, *lengths] for name, it in starts.items()}
    timings = time_ranks(commands, repeats)
    rows = []
    for name, timing in timings.items():
        share = _against(timing.median / timings[stock].median, _CEILING_OF_DDP)
        rows.append([name, timing.describe(1e-3, 1), "" if name == stock else share])
    _print_table(["resnet on two CPU ranks", "ms per step", f"Times {stock}"], *rows)


def saving(repeats: int) -> None:
    """By the clock, since waiting for the disk takes no CPU time."""
    short, long = _EPOCHS_OF_SAVING
    rows = []
    for release in RELEASES:
        pair = {name: it for name, it in _PAIRS.items() if name.endswith(release)}
        timings, disk = {name: Timing([]) for name in pair}, {}
        with started(pair) as workers:
            for worker in workers.values():
                worker.train("wide", 1)
            for name, worker in [*workers.items()] * repeats:
                first, second = (worker.train("wide", 4, epochs=it) for it in (short, long))
                timings[name].repeats.append((second["clock"] - first["clock"]) / (long - short))
                disk[name] = second["disk"]
        theirs, ours = timings.values()
        ratio, ceiling = ours.median / theirs.median, _CEILINGS_OF_SAVING.get(release)
        share = f"{ratio:.2f}" if ceiling is None else _against(ratio, ceiling)
        sizes = " and ".join(f"{it:.0f}" for it in disk.values())
        rows.append([release, theirs.describe(1e-3), ours.describe(1e-3), share, sizes])
    _print_table(["ms per epoch", "Catalyst", "bridge", "Times Catalyst", "MB on the disk"], *rows)


def growth(_: int) -> None:
    """Each figure is from a new process, whose peak memory is then that of one run."""
    base = {"steps": 500, "epochs": 2, "stages": 1}
    sizes = {
        "base": base,
        **{f"10 times the {key}": base | {key: 10 * it} for key, it in base.items()},
    }
    commands = {f"bridge {it}": bridge(it) for it in RELEASES}
    rows = []
    for name, command in (commands | {"Lightning port": plain_python("lightning_port")}).items():
        cells = []
        for size in sizes.values():
            with started({name: command}) as workers:
                workers[name].train("mlp", 5)
                result = workers[name].train("mlp", **size)
            per_step = result["seconds"] / (size["steps"] * size["epochs"] * size["stages"])
            cells.append(f"{per_step * 1e6:.0f} µs, {result['megabytes']:.0f} MB")
        rows.append([name, *cells])
    _print_table(["Whole run per step, peak memory", *sizes], *rows)


def start_up(repeats: int) -> None:
    def seconds(release: str) -> float:
        script = Path(__file__).with_name("start_up.py")
        return float(subprocess.check_output([sys.executable, script, release]))

    compileall.compile_dir(ROOT / "bridge", quiet=1)  # as pip does
    rows = [[it, f"{median(seconds(it) for _ in range(repeats)):.2f}"] for it in RELEASES]
    _print_table(["Start-up", "Seconds on top of torch and Lightning"], *rows)


PARTS: dict[str, Callable[[int], None]] = {
    it.__name__: it for it in (steps, models, ranks, saving, growth, start_up)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"there is no part {', '.join(unknown)}")
    for part in arguments.parts or PARTS:
        PARTS[part](arguments.repeats)
