"""What every benchmark needs: its arguments, a clock, a table, and a verdict."""

import argparse
import platform
import time
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
import torch


def run_sections(description: str, *sections, needs_data: bool = True) -> None:
    """Run the sections named on the command line, or all of them."""
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description)
    if needs_data:
        parser.add_argument("folder", type=Path, help="the data folder")
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    arguments = parser.parse_args()
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(
        f"{platform.machine()}, {torch.get_num_threads()} threads, {device}; "
        f"torch {torch.__version__}, scikit-learn {sklearn.__version__}"
    )
    for name in arguments.only:
        print(f"\n{name}: {by_name[name].__doc__}", flush=True)
        rows = by_name[name](*[arguments.folder] if needs_data else [])
        table = pd.DataFrame(list(rows))
        print(table.to_string(index=False, float_format="{:.4g}".format), flush=True)


def timed(function, *arguments):
    """Return the seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def time_ratio(function, *references, n_rounds: int = 5) -> float:
    """Return the best time of ``function`` over the best of any reference.

    The calls take turns, so that a change in the machine's speed touches them all.
    """
    calls = function, *references
    rounds = [[best_time(call, budget=0.05) for call in calls] for _ in range(n_rounds)]
    own, *others = np.min(rounds, axis=0)
    return own / min(others)


def best_time(function, *arguments, budget: float = 0.5) -> float:
    """Return the shortest of two or more calls, made in about ``budget`` seconds."""
    times = []
    while len(times) < 2 or sum(times) < budget:
        times.append(timed(function, *arguments)[0])
    return min(times)
