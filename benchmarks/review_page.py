"""Measure review.html for a million tasks: its size, and how long it takes.

python benchmarks/review_page.py

It needs the test extra, and chromium on the PATH.
"""

import argparse
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import show
from PIL import Image
from playwright.sync_api import sync_playwright
from sklearn.datasets import load_sample_image

from waum_sklearn import DawidSkene
from waum_sklearn._pages._project import Project
from waum_sklearn._pages._review_page import LabelFile, review_page
from waum_sklearn._reports._summary import summarize
from waum_sklearn.datasets import make_crowd

N_KEYS = 200


def cases(tasks, folder):
    photo = Image.fromarray(load_sample_image("china.jpg")).resize((4000, 3000))
    photo.save(folder / "photo.jpg")
    earlier = LabelFile("reviewed.csv", pd.Series(0, tasks[:100_000]))
    return {
        "ids alone": {},
        "texts of 200 characters": {"texts": pd.Series("word " * 40, tasks, object)},
        "texts of 50,000": {"texts": pd.Series("word " * 10_000, tasks, object)},
        "photos of 12 megapixels": {"images": pd.Series(folder / "photo.jpg", tasks)},
        "100,000 earlier decisions": {"reviewed": [earlier]},
    }


def cpu_seconds(tools):
    """Give the CPU time that the page's process has taken so far."""
    metrics = tools.send("Performance.getMetrics")["metrics"]
    return next(one["value"] for one in metrics if one["name"] == "ProcessTime")


def measure(answers, summary, arguments, path, browser):
    start = time.process_time()
    project = Project.of(answers, "simulated")
    path.write_text(review_page({"": summary}, project, **arguments), encoding="utf-8")
    seconds = time.process_time() - start
    with browser.new_context() as context:
        page = context.new_page()
        tools = context.new_cdp_session(page)
        tools.send("Performance.enable")
        page.goto(path.as_uri())
        page.screenshot()  # waits until the page is drawn
        opened = cpu_seconds(tools)
        for _ in range(N_KEYS):
            page.keyboard.press("Enter")
        return {
            "MB": path.stat().st_size / 1e6,
            "CPU s to write": seconds,
            "CPU s to open": opened,
            "CPU ms per key": 1000 * (cpu_seconds(tools) - opened) / N_KEYS,
            "tasks in Check": page.evaluate(
                "JSON.parse(document.getElementById('data').text).check.tasks.length"
            ),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1_000_000)
    truth = np.random.default_rng(0).integers(5, size=parser.parse_args().tasks)
    answers = make_crowd(truth, n_workers=100, answers_per_task=3, random_state=0)
    summary = summarize(DawidSkene(tol=0.1).fit(answers))
    with TemporaryDirectory() as name, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        folder = Path(name)
        rows = {
            case: measure(answers, summary, arguments, folder / "review.html", browser)
            for case, arguments in cases(summary.answers.tasks, folder).items()
        }
    show(f"review.html for {len(truth):,} simulated tasks", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
