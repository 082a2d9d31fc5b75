"""Kills kappadex and breaks its services while clients write and search, then checks what they saw.

The seed fixes each thread's choices. Timing still differs from run to run.
"""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from devtools.chaos import setups
from devtools.chaos.run import Run

SETUPS = "embedded", "cluster"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m devtools.chaos", description=__doc__)
    parser.add_argument("--setup", choices=[*SETUPS, "both"], default="both", help="both run side by side")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument(
        "--seconds", type=float, help="of faults, at most (default: 120, or 1800 with a goal)"
    )
    parser.add_argument("--kills", type=int, default=0, help="a goal: kills of kappadex in all")
    parser.add_argument("--faults", type=int, default=0, help="a goal: service faults in all")
    parser.add_argument("--processes", type=int, default=1, help="of kappadex on the cluster set-up")
    options = parser.parse_args()
    has_goal = bool(options.kills or options.faults)
    folder, runs = Path(tempfile.mkdtemp(prefix="kappadex-chaos-")), list[Run]()
    print(f"Seed {options.seed}. Logs and histories are in {folder}, and stay if the run fails.", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    def totals() -> tuple[int, int]:
        return sum(r.faults.kills.total() for r in runs), sum(r.faults.service_faults.total() for r in runs)

    def reached() -> bool:
        kills, faults = totals()
        return bool(kills >= options.kills and faults >= options.faults)

    with ExitStack() as stack:
        for name in SETUPS if options.setup == "both" else [options.setup]:
            place = folder / name
            setup = setups.cluster(place, options.processes) if name == "cluster" else setups.embedded(place)
            runs.append(Run(stack.enter_context(setup), options.seed))
            runs[-1].prepare()
        started = time.monotonic()
        deadline = started + (options.seconds or (1800 if has_goal else 120))
        pool = stack.enter_context(ThreadPoolExecutor())
        for run in runs:
            stack.callback(run.workload.stop.set)
        tasks = [
            pool.submit(r.go, lambda: time.monotonic() > deadline or (has_goal and reached())) for r in runs
        ]
        for run, task in zip(runs, tasks, strict=True):
            if error := task.exception():
                run.troubles.append(f"The run broke off, so nothing was checked: {error!r}")
            print(run.report(), flush=True)
    passed, (kills, faults) = all(run.passed for run in runs) and reached(), totals()
    outcome = "Passed" if passed else "FAILED" if reached() else "FAILED, short of the goal"
    print(f"{outcome}: {kills} kills and {faults} service faults in {time.monotonic() - started:.0f} s.")
    if passed:
        shutil.rmtree(folder)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
