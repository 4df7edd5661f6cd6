"""Drive review.html in headless Chromium, as a reviewer would."""

import csv
import io
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    if (path := shutil.which("chromium")) is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic"]
        )


@contextmanager
def reviewer(browser):
    """Give a tab with an empty storage, whose scripts must not fail or load a thing."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(20_000)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on(
            "request", lambda r: r.is_navigation_request() or faults.append(r.url)
        )
        yield Tab(context.new_page())
    assert faults == []


class Tab:
    def __init__(self, page):
        self.page = page

    def open(self, path, queue="check"):
        self.page.goto(Path(path).absolute().as_uri())
        if queue == "audit":
            self.page.dispatch_event("#open-audit", "click")
        return self

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def decide(self, *keys):
        """Press each key, and give the tasks that they were pressed on."""
        tasks = []
        for key in keys:
            tasks.append(self.task)
            self.press(key)
        return tasks

    @property
    def task(self):
        return self.page.text_content("#task-id")

    def text(self, selector="body"):
        """Give the text that can be seen."""
        return self.page.inner_text(selector) if self.page.is_visible(selector) else ""

    def download(self, queue="check", folder=None):
        """Give the bytes of a queue's download, or its path once saved in `folder`."""
        with self.page.expect_download() as event:
            self.page.press(f"#download-{queue}", "Enter")
        if folder is None:
            return event.value.path().read_bytes()
        event.value.save_as(path := Path(folder, event.value.suggested_filename))
        return path

    def labels(self, queue="check"):
        text = io.StringIO(self.download(queue).decode("utf-8-sig"), newline="")
        header, *rows = csv.reader(text)
        assert header == ["task", "label", "download"]
        labels = {task: label for task, label, _ in rows}
        assert len(labels) == len(rows)
        return labels
