"""Compare ``lr="auto"`` with a grid of rates, on pretrained models and real crowds."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from PIL import Image
from sklearn.metrics import roc_auc_score

from waum_sklearn import CrowdLabels, WAUMAggregator

MODELS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "dinov2": "facebook/dinov2-small",
    "resnet": "microsoft/resnet-50",
}


def texts(folder, tasks, name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    options = {"padding": True, "truncation": True, "max_length": 32}
    X = tokenizer(list(tasks["text"]), return_tensors="pt", **options)
    return transformers.AutoModelForSequenceClassification, X


def images(folder, tasks, name):
    paths = {path.stem: path for path in (folder / "images").iterdir()}
    files = (Image.open(paths[Path(task).stem]) for task in tasks.index)
    pixels = np.stack([file.convert("RGB").resize((56, 56)) for file in files])
    pixels = (pixels.transpose(0, 3, 1, 2) / 255 - 0.45) / 0.225
    return transformers.AutoModelForImageClassification, {"pixel_values": pixels}


def compare(data, model, rates, n_tasks):
    name = MODELS[model]
    folder = data / ("sentiment" if model == "minilm" else "labelme")
    tasks = pd.read_csv(folder / "tasks.csv", index_col="task")
    tasks = tasks[tasks["split"] == "train"].sample(n_tasks + 400, random_state=0)
    library, X = (texts if model == "minilm" else images)(folder, tasks, name)
    train = {key: part[:n_tasks] for key, part in X.items()}
    test = {key: part[n_tasks:] for key, part in X.items()}
    truth, test_truth = np.split(tasks["truth"].to_numpy(), [n_tasks])
    answers, ids = pd.read_csv(folder / "answers.csv"), tasks.index[:n_tasks]
    y = CrowdLabels(answers[answers["task"].isin(ids)], ids)
    torch.manual_seed(0)
    module = library.from_pretrained(
        name, num_labels=len(y.classes), ignore_mismatched_sizes=True
    )
    for lr in rates:
        est = WAUMAggregator(module, lr=lr, max_epochs=3, batch_size=32, random_state=0)
        with warnings.catch_warnings(action="ignore"):
            est.set_params(margin="pleiss", train_final=False).fit(train, y)
        print(
            f"{model}, lr={lr} ({est.lr_:.1e}): {est.score(test, test_truth):.1%} "
            f"right, AUROC {roc_auc_score(est.labels_ != truth, -est.waum_):.2f} for "
            f"wrong labels, {est.pruned_.sum()} pruned",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument(
        "--rates", nargs="*", type=float, default=[3e-5, 1e-4, 3e-4, 1e-3, 3e-3]
    )
    parser.add_argument("--tasks", type=int, default=600)
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    for model in args.models:
        compare(args.data, model, ["auto", *args.rates], args.tasks)
