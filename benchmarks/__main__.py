"""Runs each workload beside its peer and its limit, and prints the table of docs/performance.md."""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import WORK, Bench, prepare
from benchmarks.measure import in_turns
from benchmarks.workloads import WORKLOADS, Workload


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", choices=WORKLOADS, help="default: all")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1, help="of TPC-H; 1 is 1.5 million orders")
    parser.add_argument("--alone", action="store_true", help="time only the product")
    options = parser.parse_args()
    prepare()
    print("| Workload | LoaderUI | Peer | Bulk copy alone | Ratio | Required |\n|---|---|---|---|---|---|")
    with ExitStack() as stack:
        bench = Bench(stack, Path(stack.enter_context(TemporaryDirectory(dir=WORK))), options.scale)
        held = [
            _measure(WORKLOADS[name](bench), options.runs, options.alone) for name in options.workloads or WORKLOADS
        ]
    return 0 if all(held) else 1


def _measure(workload: Workload, runs: int, alone: bool) -> bool:
    named = {"product": workload.product} | ({} if alone else {"peer": workload.peer, "limit": workload.limit})
    ran = in_turns({name: contender for name, contender in named.items() if contender}, runs)
    held = ran["product"].megabytes < workload.megabytes
    cells = [workload.title, str(ran["product"])]
    if not alone:
        if len(set(outputs := workload.outputs(ran))) != 1:
            raise SystemExit(f"{workload.title}: the outputs differ: {outputs}")
        ratio = ran["peer"].seconds / ran["product"].seconds
        held &= ratio >= workload.required
        limit = f"{ran['limit'].seconds:.2f} s" if workload.limit else ""
        cells += [f"{workload.peer_name}, {ran['peer']}", limit, f"{ratio:.2f}x", f"{workload.required:g}x"]
    print(f"| {' | '.join(cells)}{'' if held else ', missed'} |", flush=True)
    return held


sys.exit(main())
