"""Measure accuracy on real crowds, beside the peers.

    pip install ".[benchmark]"
    python benchmarks/accuracy.py [../shared/data]

Without a folder of data, it runs on the sets that `fetch_crowd` downloads.
Cells are the mean and the standard deviation over three seeds.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import ambiguity
import crowds
import defaults
import distribution
import labels
import paper
import relabelling
import variants
import workers

PARTS = {
    "crowds": crowds.compare,
    "labels": labels.compare,
    "paper": paper.compare,
    "distribution": distribution.compare,
    "variants": variants.compare,
    "pruning": ambiguity.prune_real_sets,
    "simulations": ambiguity.prune_simulations,
    "ambiguity": ambiguity.find_ambiguous_images,
    "relabelling": relabelling.compare,
    "workers": workers.check_reports,
    "defaults": defaults.compare_with_logistic_regression,
}
WITHOUT_PEERS = {
    "crowds": partial(crowds.compare, peers=crowds.OURS),
    "labels": partial(labels.compare, methods=labels.OURS),
}
NEED_A_FOLDER = {"labels", "ambiguity", "relabelling", "workers"}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    parser.add_argument("--no-peers", action="store_true", help="run only our methods")
    arguments = parser.parse_args()
    parts = PARTS | WITHOUT_PEERS if arguments.no_peers else PARTS
    # Expected: rte has useless features, some alphas are large, some workers brief.
    warnings.filterwarnings("ignore", "The features carry no|Pruning took|.*by heart")
    for part in arguments.only:
        if arguments.data is None and part in NEED_A_FOLDER:
            print(f"\nSkipped {part}, whose features cannot be downloaded.")
        else:
            parts[part](arguments.data)


if __name__ == "__main__":
    main()
