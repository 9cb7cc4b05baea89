"""Injects faults into a running LoaderUI, and checks that no row is lost or doubled. See docs/faults.md."""

import argparse
import itertools
import random
import shutil
import tempfile
import time
from contextlib import redirect_stderr
from pathlib import Path

from tests.soak.faults import DECK
from tests.soak.rounds import Soak
from tests.soak.site import open_site


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10_000), help="random by default")
    parser.add_argument("--faults", type=int, default=500, help="500 by default")
    parser.add_argument("--per-round", type=int, default=25, help="faults between comparisons, 25 by default")
    parser.add_argument("--control", choices=["postgres", "sqlite"], default="postgres", help="the control database")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="loaderui-soak-"))
    print(f"Seed {options.seed}. If this fails, the logs stay in {folder}.", flush=True)
    with (
        (folder / "stderr.log").open("w") as noise,
        redirect_stderr(noise),
        open_site(folder, options.seed, options.control) as site,
    ):
        soak = Soak(site, options.seed)
        if missing := [kind for kind in DECK if not soak.faults.is_possible(kind)]:
            print(f"Left out: {', '.join(missing)}. Disks need the right to mount, and SQLite has no server.")
        try:
            play(soak, options, folder)
        finally:
            logs = site.control.rows("SELECT run_id, name, status, log FROM operate_jobrun ORDER BY id")
            (folder / "jobs.log").write_text("".join("run={} {} {}\n{}\n".format(*job) for job in logs))
            summarise(soak)
    print("No row was lost or doubled, and no run was stuck.")
    if soak.surprises:
        raise SystemExit("Some jobs failed that should have been retried.")
    shutil.rmtree(folder)


def play(soak, options, folder):
    began = time.monotonic()
    with (folder / "faults.log").open("w") as log:
        soak.play([])
        for number, kinds in enumerate(
            itertools.batched(soak.deal(options.faults), options.per_round, strict=False), 1
        ):
            soak.play(kinds, lambda kind: print(time.strftime("%TZ", time.gmtime()), kind, file=log, flush=True))
            print(
                f"Round {number}: equal after {soak.injected.total()} faults and {time.monotonic() - began:.0f} s; "
                f"longest standstill {soak.control.longest_standstill:.0f} s",
                *soak.surprises,
                sep="\n  ",
                flush=True,
            )


def summarise(soak):
    tallies = {
        "Faults": soak.injected,
        "Jobs that ran out of retries or disk": soak.failures,
        "Jobs that should have been retried": soak.surprises,
    }
    for title, counts in tallies.items():
        print(f"\n{title}: {counts.total()}")
        for what, count in counts.most_common():
            print(f"{count:5} {what}")
    runs, jobs, retries = soak.control.totals()
    print(f"\n{runs:,} runs, {jobs:,} jobs, {retries:,} retries, {soak.rows_compared:,} rows compared.")


main()
