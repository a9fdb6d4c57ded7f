"""Every benchmark, as Markdown tables: `python -m benchmarks`. Use a machine that is idle."""

import argparse
import pathlib
import tempfile

from benchmarks import interfaces, race, scale, shapes, timing

SECTIONS = (*race.WORKLOADS, *scale.WORKLOADS, "shapes", "interfaces", "functions", "analyzers")
MODES = ("one worker", "threads", "processes")

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(SECTIONS)}")
parser.add_argument("--rounds", type=int, default=3, help="runs to take the median of")
parser.add_argument("--fraction", type=float, default=1, help="of each workload's rows")
parser.add_argument("--shape", action="append", default=[], help="only shapes with this text")
parser.add_argument(
    "--stock-mode",
    action="append",
    choices=MODES,
    help="default: all but processes, which makes Beam listen on every network interface",
)
options = parser.parse_args()
sections = options.sections or [name for name in SECTIONS if name != "spark"]
if unknown := set(sections) - set(SECTIONS):
    parser.error(f"no such section: {', '.join(unknown)}")

with tempfile.TemporaryDirectory(prefix="tft_sparse-benchmark-") as scratch:
    folder = pathlib.Path(scratch)
    if workloads := [name for name in sections if name in race.WORKLOADS]:
        modes = options.stock_mode or MODES[:2]
        race.main(folder, workloads, modes, options.rounds, options.fraction)
    if workloads := [name for name in sections if name in scale.WORKLOADS]:
        scale.main(folder, workloads, options.rounds, options.fraction)
    if "shapes" in sections:
        shapes.main(folder, options.shape, options.rounds)
    for name in ("functions", "analyzers"):
        if name in sections:
            print(f"\n{timing.python('-m', f'benchmarks.{name}').printed}", flush=True)
    if "interfaces" in sections:
        interfaces.main(folder, options.rounds)
