"""Time the package beside its peers and beside a bare torch loop.

pip install ".[benchmark]" && pip install --no-deps peerannot==0.0.1.post41
"""

import contextlib
import io
import sys
import tempfile
import time
import types
import warnings
from functools import partial

import common
import numpy as np
import pandas as pd
import torch
from common import RealSet, parser, run, show
from scipy.stats import spearmanr
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale
from skorch.callbacks import Callback
from threadpoolctl import threadpool_limits
from torch import nn
from torch.utils.data import DataLoader, Subset, TensorDataset

from waum_sklearn import CrowdLabels, DawidSkene, WAUMAggregator
from waum_sklearn.datasets import make_crowd

EPOCHS, BATCH_SIZE, LR = 30, 64, 0.003
ADAM = partial(torch.optim.Adam, fused=True)
# Time spent waiting for a busy core is no part of either side's work.
timed = partial(common.timed, clock=time.process_time)


def mlp(n_features, n_classes):
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Linear(n_features, 128), nn.ReLU(), nn.Linear(128, n_classes)
    )


def numbered(real):
    """Give standardised features, and answers with ids and labels from 0."""
    answers = pd.DataFrame(
        {
            "task": real.X.index.get_indexer(real.answers["task"]),
            "worker": pd.factorize(real.answers["worker"])[0],
            "label": pd.factorize(real.answers["label"], sort=True)[0],
        }
    )
    return scale(real.X.to_numpy(float)).astype("float32", order="C"), answers


def fit_ours(module, X, answers, **params):
    settings = {
        "max_epochs": EPOCHS,
        "batch_size": BATCH_SIZE,
        "device": "cpu",
    } | params
    est = WAUMAggregator(
        module, optimizer=ADAM, lr=LR, train_final=False, random_state=0, **settings
    )
    return est.fit(X, CrowdLabels(answers, range(len(X))))


def import_peerannot():
    # peerannot imports torchvision, which its WAUM never uses.
    sys.modules.setdefault("torchvision", types.SimpleNamespace(transforms=None))
    from peerannot.models.identification.WAUM import WAUM

    return WAUM


def fit_peerannot(module, X, answers):
    task, worker, label = (torch.tensor(answers[c].to_numpy()) for c in answers)
    stacked = TensorDataset(torch.tensor(X)[task], label, worker, task, task)
    stacked.base_samples = [(f"task-{i}.png",) for i in range(len(X))]
    loader = DataLoader(Subset(stacked, range(len(task))), BATCH_SIZE, shuffle=True)
    votes = {i: {} for i in range(len(X))}
    for i, j, given in answers.to_numpy().tolist():
        votes[i][j] = given
    # It writes a checkpoint into the working folder, and draws progress bars.
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        waum = import_peerannot()(
            loader,
            votes,
            answers["label"].nunique(),
            module,
            nn.CrossEntropyLoss(),
            ADAM(module.parameters(), lr=LR),
            EPOCHS,
            n_workers=answers["worker"].nunique(),
            DEVICE="cpu",
        )
        waum.run(alpha=0.01)
        waum.get_probas()
    return waum.waum["waum"].to_numpy()


def peerannot(arguments):
    import_peerannot()
    rows = {}
    for name in ["music", "labelme", "cifar10s", "sentiment", "cifar10h"]:
        real = RealSet.load(arguments.data, name)
        X, answers = numbered(real)
        module = mlp(X.shape[1], answers["label"].nunique())
        ours = {
            by: timed(partial(fit_ours, module, X, answers, batch_by=by), repeats=3)
            for by in ("task", "answer")
        }
        their_waum, their_seconds = timed(partial(fit_peerannot, module, X, answers))
        is_wrong = np.asarray(CrowdLabels(real.answers, real.X.index)) != real.truth
        for by, (est, seconds) in ours.items():
            rows[name, by] = {
                "peerannot s": their_seconds,
                "ours s": seconds,
                "times faster": their_seconds / seconds,
                "rank correlation": spearmanr(est.waum_, their_waum).statistic,
                "peerannot AUROC": roc_auc_score(is_wrong, -their_waum),
                "our AUROC": roc_auc_score(is_wrong, -est.waum_),
            }
    show(
        "Steps 1 to 7. peerannot batches by answer, and we as shown. AUROC: how well "
        "low WAUM finds the wrong majority votes.",
        pd.DataFrame(rows).T,
        digits=3,
    )


def crowd_kit(arguments):
    from crowdkit.aggregation import DawidSkene as Theirs

    truth = np.random.default_rng(0).integers(10, size=200_000)
    answers = make_crowd(truth, n_workers=1_000, random_state=0)
    rows = {}
    for ids, table in {
        "integer": answers.assign(worker=pd.factorize(answers["worker"])[0]),
        "text": answers.assign(task="t" + answers["task"].astype(str)),
    }.items():
        theirs = partial(Theirs(n_iter=20, tol=-np.inf).fit, table)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            seconds = timed(partial(DawidSkene(20, tol=0).fit, table), repeats=5)[1]
        their_seconds = timed(theirs)[1]
        rows[f"{ids} ids"] = {
            "crowd-kit s": their_seconds,
            "ours s": seconds,
            "times faster": their_seconds / seconds,
        }
    show(
        "Dawid-Skene: 1,000,000 simulated answers, 20 iterations", pd.DataFrame(rows).T
    )


class Race(Callback):
    """Runs a bare epoch after each of ours, so that both meet the same load."""

    def __init__(self, module, X, labels, device):
        self.module, self.X, self.labels, self.device = module, X, labels, device

    def on_train_begin(self, net, **kwargs):
        self.data_ = torch.tensor(self.X).to(self.device), self.labels.to(self.device)
        self.optimizer_ = ADAM(self.module.to(self.device).parameters(), lr=LR)
        self.ours_, self.bare_, self.resumed_ = [], [], self.now()

    def on_epoch_end(self, net, **kwargs):
        start, (X, labels), criterion = self.now(), self.data_, nn.CrossEntropyLoss()
        for batch in torch.randperm(len(X), device=self.device).split(BATCH_SIZE):
            self.optimizer_.zero_grad()
            criterion(self.module(X[batch]), labels[batch]).backward()
            self.optimizer_.step()
        self.ours_.append(start - self.resumed_)
        self.resumed_ = self.now()
        self.bare_.append(self.resumed_ - start)

    def now(self):
        if self.device != "cpu":
            torch.cuda.synchronize()
        return time.perf_counter()


class EachBatch(Callback):
    """Does nothing, but makes the net take skorch's own loop."""

    def on_batch_begin(self, net, **kwargs):
        pass


def race(make_module, X, answers, device, epochs, *others):
    """Time our epochs, margins included, beside bare ones on one label per task."""
    majority = torch.tensor(np.asarray(CrowdLabels(answers, range(len(X)))))
    callbacks = {
        "callbacks": [("race", Race(make_module(), X, majority, device)), *others]
    }
    est = fit_ours(
        make_module(),
        X,
        answers,
        net_params=callbacks,
        device=device,
        max_epochs=epochs,
    )
    times = dict(est.net_.callbacks_)["race"]
    ours, bare = np.mean(times.ours_[1:]), np.mean(times.bare_[1:])
    return {"bare ms": 1e3 * bare, "ours ms": 1e3 * ours, "ratio": ours / bare}


def bare_loop(arguments):
    rows = {}
    for name in ["music", "labelme", "cifar10s", "sentiment"]:
        X, answers = numbered(RealSet.load(arguments.data, name))
        module = partial(mlp, X.shape[1], answers["label"].nunique())
        rows[name] = race(module, X, answers, "cpu", epochs=300)
        stock = race(module, X, answers, "cpu", 300, EachBatch())
        rows[name]["ratio in skorch's loop"] = stock["ratio"]
    show("The mean epoch, with margins, beside a bare loop", pd.DataFrame(rows).T)


class Products(Callback):
    """After each epoch, runs that epoch's matrix products alone."""

    def __init__(self, clock):
        self.clock = clock  # a function, which the copies of this callback share

    def on_epoch_end(self, net, **kwargs):
        first, last = net.module_.weight.detach(), net.module_.rest[-1].weight.detach()
        X = torch.ones(net.batch_size, len(first))
        start = time.process_time()
        for _ in net.history[-1, "batches"]:
            hidden = X @ first
            logits = hidden @ last.T
            logits.T @ hidden
            X.T @ (logits @ last)
        self.clock(time.process_time() - start)


def products(arguments):
    rng = np.random.default_rng(0)
    truth = rng.integers(10, size=200_000)
    X = rng.normal(scale=0.5, size=(10, 64))[truth] + rng.normal(size=(200_000, 64))
    answers, products = make_crowd(truth, n_workers=1_000, random_state=0), []
    callbacks = {"callbacks": [Products(lambda seconds: products.append(seconds))]}
    est = WAUMAggregator(net_params=callbacks, device="cpu", random_state=0)
    seconds = timed(partial(est.fit, X.astype("float32"), answers))[1] - sum(products)
    row = {"fit s": seconds, "products s": sum(products)}
    row["ratio"] = seconds / sum(products)
    show("A default fit on a million simulated answers", pd.DataFrame([row]))


if __name__ == "__main__":
    parts = [peerannot, crowd_kit, bare_loop, products]
    options = parser(__doc__, parts)
    options.add_argument("--threads", type=int, default=1, help="for both sides")
    arguments = options.parse_args()
    torch.set_num_threads(arguments.threads)
    with threadpool_limits(arguments.threads):
        run(parts, arguments)
