import base64
import io
import re
import sys
from datetime import date
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import chromium, reviewer
from helpers import quick, table, with_rows, zero_linear
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from waum_sklearn import CrowdLabels, DawidSkene, html_report, metrics
from waum_sklearn._command._cli import main
from waum_sklearn._reports._layout import short_names
from waum_sklearn.datasets import make_crowd


class Page(HTMLParser):
    """The tags of a page, and its text as a reader sees it."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.text += " " if tag in ("td", "th") else ""

    def handle_data(self, text):
        self.text += text

    def all(self, tag, attribute):
        return [found.get(attribute) for name, found in self.tags if name == tag]


def section(html, name):
    return Page(re.search(rf'<section id="{name}">.*?</section>', html, re.DOTALL)[0])


def shown_images(html):
    contents = [base64.b64decode(u.split(",")[1]) for u in Page(html).all("img", "src")]
    return [np.asarray(Image.open(io.BytesIO(content))) for content in contents]


@pytest.fixture
def small():
    votes = {"a": "cat cat cat", "b": "dog dog dog", "c": "cat dog dog", "d": "cat"}
    rows = [(t, f"w{j}", y) for t in votes for j, y in enumerate(votes[t].split())]
    return DawidSkene().fit(CrowdLabels(table(*rows), list("abcde")))


def test_without_an_audit_confidence_is_the_models_own(small):
    text = section(html_report(small), "quality").text
    for fact in [
        "Agreement 0.60",
        "Accuracy not measured",
        "the model's own estimate",
        "CrowdLabels(answers, tasks, audit=labels)",
    ]:
        assert fact in text
    assert "--audit" not in text


def test_an_audit_comes_first():
    truth = pd.Series([f"<i>{k % 15}" for k in range(600)])
    fitted = DawidSkene().fit(make_crowd(truth, random_state=0))
    audit = truth.sample(100, random_state=0)
    html = html_report(fitted, audit=audit)
    assert Page(html).all("section", "id")[0] == "quality"
    top = section(html, "quality")
    accuracy = metrics.label_accuracy(fitted, audit)
    shares = metrics.class_shares(fitted, audit)
    largest = shares["value"].idxmax()
    for fact in [
        "Accuracy {:.1%} 90% interval {:.1%} to {:.1%}".format(*accuracy),
        "{} {:.1%} {:.1%} to {:.1%}".format(largest, *shares.loc[largest]),
        "the 12 largest of 15 classes",
        "Krippendorff's alpha",
    ]:
        assert fact in top.text


def test_counts_what_was_read(small):
    page = Page(html_report(small, notes=["From two files."], title="Pets"))
    for fact in [
        "Pets 3 workers gave 10 answers about 4 tasks, in 2 classes.",
        "From two files.",
        "Tasks 5 With several answers, all the same 2 With conflicting answers 1",
        "With a single answer 1 With no answer 1",
        "Answers per answered task 1 to 3",
        "Answers per worker 3 to 4",
        "cat 2 100% dog 2 83%",
        "dog → cat is the most frequent confusion, in 1 answer",
    ]:
        assert fact in page.text
    assert "pruned" not in page.text.lower()


def test_tasks_come_with_their_own_text_and_votes(small):
    page = section(html_report(small, texts={"c": "Woof?", "a": np.nan}), "tasks")
    assert sorted(page.all("h3", "title")) == list("abcd")
    assert "c Woof? dog 2 votes cat 1 vote Confidence" in page.text
    assert "a cat 3 votes Confidence" in page.text


def test_shows_the_lowest_waum_and_the_cut(named):
    est = quick().fit(*named)
    html = html_report(est)
    tasks = section(html, "tasks")
    lowest = est.task_report().nsmallest(36, "waum")
    assert tasks.all("h3", "title") == lowest.index.tolist()
    assert tasks.text.count("pruned") == 9

    text = section(html, "pruned").text
    assert "9 tasks (10%)" in text
    assert f"cut at {est.threshold_:.3f}" in text
    bars = np.array(re.findall(r"(\d+) kept, (\d+) pruned", text), dtype=int)
    assert bars.sum(axis=0).tolist() == [81, 9]
    assert not bars.all(axis=1).any()


def test_says_when_nothing_was_pruned(named):
    text = section(html_report(quick(alpha=0).fit(*named)), "pruned").text
    assert "Nothing was pruned" in text
    assert "cut" not in text


def test_gold_tasks_are_counted_and_need_no_review(named):
    X, answers = named
    worst = quick().fit(X, answers).task_report()["waum"].idxmin()
    answers = answers[answers["task"] != X.index[0]]
    y = CrowdLabels(answers, X.index, gold={worst: "ant", X.index[0]: "bee"})
    est = quick(prune_by="class").fit(X, y)
    html = html_report(est)
    text = Page(html).text
    assert "With a known (gold) label 2" in text
    assert f"which leaves {est.kept_.sum()}" in text
    assert "within their class" in text
    assert worst not in section(html, "tasks").all("h3", "title")


def test_votes_beyond_the_first_few_are_added_up():
    labels = [0, 0, 0, 1, 1, 2, 3, 4, 5, 6]
    est = DawidSkene().fit(table(*[("a", j, y) for j, y in enumerate(labels)]))
    text = section(html_report(est), "tasks").text
    assert "a 0 3 votes 1 2 votes 2 1 vote 3 1 vote 3 other classes 3 votes" in text


@pytest.mark.filterwarnings("ignore:The network learned nothing")
def test_tuple_ids_boolean_classes_and_equal_scores(named):
    X, answers = named
    ids = {task: (task, 1) for task in X.index}
    answers = answers.assign(
        task=answers["task"].map(ids), label=answers["label"] == "ant"
    )
    est = quick(zero_linear, lr=1e-30).fit(
        X.set_axis(pd.MultiIndex.from_tuples(ids.values())), answers
    )
    texts = {pair: f"about {task}." for task, pair in ids.items()}
    text = Page(html_report(est, texts=texts)).text
    assert len(re.findall(r"\('(\w+)', 1\) about \1\. (True|False)", text)) == 36
    assert "nan" not in text


def test_a_worker_whose_tasks_were_all_pruned_is_left_out(named):
    X, answers = named
    worst = quick().fit(X, answers).task_report()["waum"].idxmin()
    est = quick(alpha=0.3).fit(X, with_rows(answers, (worst, "once", "ant")))
    html = html_report(est.dawid_skene_)
    assert "8 workers gave" in html
    assert html.count("<circle") == 8


def test_lists_the_careless_workers_and_no_other():
    answers, workers = make_crowd(
        ["ant", "bee", "cat"] * 200,
        kinds={"expert": 17, "random": 2, "constant": 1},
        return_workers=True,
        random_state=0,
    )
    text = section(html_report(DawidSkene().fit(answers)), "workers").text
    careless = workers.query("kind != 'expert'")
    assert sorted(re.findall(r"w\d\d", text)) == careless.index.tolist()
    constant = answers.set_index("worker").loc[careless["kind"].eq("constant").idxmax()]
    assert f"Gives {constant['label'].iloc[0]} in 100% of answers" in text
    assert text.count("Answers say little about the class") == 2


def test_lists_at_most_fifteen_workers():
    kinds = {"expert": 42, "random": 18}
    answers = make_crowd([*"abc"] * 400, n_workers=60, kinds=kinds, random_state=0)
    workers = section(html_report(DawidSkene().fit(answers)), "workers")
    assert workers.all("td", "class").count("reason") == 15
    assert "The table lists 15 of 18." in workers.text


def test_a_crowd_that_never_disagrees():
    answers = table(("a", "w", "cat"), ("b", "w", "dog"))
    text = Page(html_report(DawidSkene().fit(answers))).text
    assert "1 worker gave 2 answers" in text
    assert "Every answer agrees with its task's label" in text
    assert "The workers cannot be judged" in text


def test_users_text_stays_text_and_the_page_loads_nothing(named):
    X, answers = named
    mark = "'\"><u>{{1}}&lt;"
    answers = mark + answers
    answers.loc[answers["worker"] == mark + "w0", "label"] = mark + "ant"
    X = X.set_axis(mark + X.index)
    html = html_report(
        quick().fit(X, answers),
        texts=dict.fromkeys(X.index, mark + "text"),
        images=dict.fromkeys(X.index, np.eye(2)),
        notes=[mark + "note"],
        title=mark + "title",
    )
    page = Page(html)
    for name in ["title", "note", "text", "ant", "w0"]:
        assert mark + name in page.text
    assert set(page.all("h3", "title")) < set(X.index)
    assert not {"u", "script", "link"} & {tag for tag, _ in page.tags}
    assert all(url.startswith("data:") for url in page.all("img", "src"))
    assert not re.search(r"https?:|url\(|@import", html)


def run(answers, *flags):
    answers.to_csv("pets.csv", index=False)
    main(["run", "pets.csv", "--out", "out", *flags])
    return Path("out/report.html").read_text("utf-8")


def test_the_gravest_warnings_come_first_and_once(inputs):
    answers = make_crowd([*"ab"] * 100, kinds={"random": 20}, random_state=0)
    html = run(answers)
    assert Page(html).all("section", "id")[:2] == ["warnings", "quality"]
    assert "no more than by chance" in section(html, "warnings").text
    assert html.count("no more than by chance") == 1


def test_the_commands_page_names_its_data_and_tables_and_has_no_python(inputs):
    rng = np.random.default_rng(0)
    task = np.arange(300).repeat(4)
    label = np.clip(task % 11 + rng.integers(-1, 2, len(task)), 0, 10)
    answers = pd.DataFrame({"task": task, "worker": [*"uvwx"] * 300, "label": label})
    html = run(answers, "--format", "parquet")
    text = Page(html.partition("</style>")[2]).text
    assert re.match(r"Crowd label report: pets-[0-9a-f]{10}", text)
    made = date.fromisoformat(re.search(r"Made on (\S+)\.", text)[1])
    assert abs((pd.Timestamp.now().date() - made).days) <= 1
    assert "tasks.parquet" in section(html, "tasks").text
    assert "workers.parquet" in section(html, "workers").text
    assert not re.search(r"\w=|\(\)", text)

    ratings = [str(rating) for rating in range(11)]
    assert " ".join(ratings) in section(html, "confused").text
    assert re.findall(r"(\d+) \d+ \d+%", section(html, "read").text) == ratings


def test_worded_ratings_keep_their_order():
    scale = ["low", "fair", "high"]
    answers = make_crowd(scale * 30, random_state=0)
    answers["label"] = pd.Categorical(answers["label"], scale, ordered=True)
    html = html_report(DawidSkene().fit(answers))
    assert "low fair high low" in section(html, "confused").text
    assert "worker_report()" in section(html, "workers").text


@pytest.mark.parametrize(
    "middles",
    [["a", "b"], ["", "x", "xx"], [f"{i}{'x' * 50}{j}" for i in "12" for j in "12"]],
)
def test_short_names_stay_distinct(middles):
    names = [f"{'x' * 50}{middle}{'x' * 50}" for middle in middles]
    short = short_names(names, 24).values()
    assert len(set(short)) == len(names)
    assert max(map(len, short)) <= 28


BROKEN_WORDS = """() => [...document.querySelectorAll("table :is(th, bdi)")]
    .flatMap((cell) => [...cell.childNodes]).filter((node) => node.data)
    .flatMap((node) => [...node.data.matchAll(/[a-z]+/gi)].map((word) => {
        const range = new Range();
        range.setStart(node, word.index);
        range.setEnd(node, word.index + word[0].length);
        return range.getClientRects().length > 1 && word[0];
    })).filter(Boolean)"""


def test_long_names_are_distinct_whole_and_readable_at_any_width(tmp_path):
    classes = [
        f"customer_support/billing/{kind}/needs_escalation_to_tier_two"
        for kind in ["refund", "invoice"]
    ] + ["misinformation", "不適切なコンテンツ"]
    kinds = {"expert": 8, "random": 2}
    answers = make_crowd(classes * 60, n_workers=10, kinds=kinds, random_state=0)
    answers["worker"] = "long/" * 10 + answers["worker"] + "/long" * 10
    html = html_report(DawidSkene().fit(answers))
    (tmp_path / "report.html").write_text(html, encoding="utf-8")
    with chromium() as browser, reviewer(browser) as tab:
        page = tab.open(tmp_path / "report.html").page
        for selector, n_names in [("[scope=col] bdi", 4), ("#workers .name bdi", 2)]:
            assert len(set(page.locator(selector).all_inner_texts())) == n_names
        worker = page.locator("#workers .name bdi").first.get_attribute("title")
        assert worker in set(answers["worker"])
        assert all(name in tab.text("#names") for name in [worker, *classes[:2]])
        header = page.locator("[scope=col] span").last
        assert header.evaluate("node => getComputedStyle(node).rotate") == "none"
        for width in [390, 820, 1280]:
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert page.evaluate(BROKEN_WORDS) == []
            reason = page.locator("td.reason").first.bounding_box()
            assert reason["x"] + reason["width"] <= width


def test_size_is_bounded_with_many_workers_classes_and_long_texts():
    rng = np.random.default_rng(0)
    task = np.arange(6_000).repeat(4)
    label = np.where(rng.random(len(task)) < 0.8, task, rng.permutation(task)) % 100
    worker = rng.integers(3_000, size=len(task))
    est = DawidSkene(tol=0.1).fit((task, worker, label))
    html = html_report(est, texts=dict.fromkeys(range(6_000), "word " * 10_000))
    assert len(html) < 120_000
    assert "the 20 largest of 100 classes" in Page(html).text
    assert "the 12 most confused of 100 classes" in Page(html).text


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (np.uint8([[[1, 2, 3], [4, 5, 6]]]), [[[1, 2, 3], [4, 5, 6]]]),
        ([[0.0, 0.2]], [[[0] * 3, [51] * 3]]),
        ([[0], [16]], [[[0] * 3], [[255] * 3]]),
        ([[-1.0, np.nan, 4]], [[[0] * 3, [51] * 3, [255] * 3]]),
        (np.ones((1024, 512), dtype=bool), np.full((128, 64, 3), 255)),
    ],
)
def test_arrays_are_shown_without_pillow(small, monkeypatch, image, expected):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "PIL.Image", None)
        html = html_report(small, images={"c": image})
    assert_array_equal(shown_images(html), [expected])


def test_files_are_shrunk_turned_upright_and_laid_on_white(small, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # The camera was turned by a quarter.
    Image.new("RGB", (1024, 512), "red").save(tmp_path / "a.jpg", exif=exif)
    Image.new("RGBA", (8, 8)).save(tmp_path / "b.png")
    Image.fromarray(np.uint16([[30_000, 60_000]])).save(tmp_path / "c.png")

    def show(name):
        return shown_images(html_report(small, images={"c": tmp_path / name}))[0]

    assert_allclose(show("a.jpg"), np.tile([255, 0, 0], (256, 128, 1)), atol=3)
    assert_allclose(show("b.png"), 255)
    assert_allclose(show("c.png")[0, :, 0], [128, 255], atol=15)


def test_an_unreadable_file_is_named(small, tmp_path):
    (tmp_path / "c.jpg").write_text("not an image")
    with pytest.raises(ValueError, match="c.jpg cannot be read"):
        html_report(small, images={"c": str(tmp_path / "c.jpg")})


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"texts": ["x"] * 5}, TypeError, r"dict\(zip\(estimator.tasks_, texts"),
        ({"texts": {0: "x"}}, ValueError, "no entry for any fitted task"),
        ({"texts": pd.Series("x", ["a", "a"])}, ValueError, "several entries for 'a'"),
        ({"images": {"a": np.zeros(64)}}, ValueError, r"task 'a' has shape \(64,\)"),
    ],
)
def test_bad_texts_and_images(small, arguments, error, message):
    with pytest.raises(error, match=message):
        html_report(small, **arguments)


def test_needs_a_fitted_aggregator():
    with pytest.raises(NotFittedError):
        html_report(DawidSkene())
    with pytest.raises(TypeError, match=r"pipeline\[-1\]"):
        html_report(make_pipeline(quick()))
