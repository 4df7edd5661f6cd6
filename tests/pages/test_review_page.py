import json
import re
from dataclasses import replace
from itertools import count
from string import ascii_uppercase

import numpy as np
import pandas as pd
import pytest
from browser import Tab, chromium, reviewer
from PIL import Image

from waum_sklearn import CrowdLabels, DawidSkene
from waum_sklearn._pages import _review_page
from waum_sklearn._pages._project import Project
from waum_sklearn._pages._review_page import LabelFile, audit_order, audit_reach
from waum_sklearn._reports._findings import Cut
from waum_sklearn._reports._summary import summarize

CLASSES = ["ant", "bee", "cat"]


def crowd(n_tasks=40, seed=0, classes=CLASSES, shares=None):
    """The same three workers answer each task. More tasks leave the first alike."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(classes, 3 * n_tasks, p=shares)
    tasks = np.arange(n_tasks).repeat(3).astype(str)
    return pd.DataFrame({"task": tasks, "worker": [*"uvw"] * n_tasks, "label": labels})


def fit(answers):
    return summarize(DawidSkene(tol=0.1).fit(answers))


def review_page(summary, project=None, reviewed=None, audit=None, **shown):
    project = project or Project.of(crowd(), "crowd")
    reviewed, audit = (
        [] if labels is None else [LabelFile("known.csv", labels)]
        for labels in (reviewed, audit)
    )
    return _review_page.review_page(
        {"": summary}, project, reviewed=reviewed, audit=audit, **shown
    )


def texts(n_tasks=40, word="Text"):
    return pd.Series({str(i): f"{word} {i}" for i in range(n_tasks)})


def embedded(html):
    return json.loads(re.search(r'application/json">(.*?)</script>', html, re.S)[1])


def queued(html, queue):
    return [task["name"] for task in embedded(html)[queue]["tasks"]]


def in_audit_order(n_tasks):
    tasks = pd.Index(np.arange(n_tasks).astype(str))
    return tasks[audit_order(tasks)].tolist()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def shared_tab(browser):
    with reviewer(browser) as tab:
        yield tab


@pytest.fixture
def tab(shared_tab):
    """One tab serves most tests, since a new one takes a second."""
    yield shared_tab
    shared_tab.page.evaluate("localStorage.clear()")
    shared_tab.page.set_viewport_size({"width": 1280, "height": 720})


@pytest.fixture
def run(tmp_path):
    """Write the page of a run, as if into one folder, but each time to another file."""
    paths = (tmp_path / f"review-{number}.html" for number in count())
    projects = [None]

    def write(answers, source="answers.csv", **arguments):
        projects.append(Project.of(answers, "crowd", [source], projects[-1]))
        html = review_page(fit(answers), projects[-1], **arguments)
        (path := next(paths)).write_text(html, encoding="utf-8")
        return path

    return write


def test_the_audit_order_rests_on_the_ids_alone():
    # Pinned, since another order would make users' audits no longer a start of it.
    assert in_audit_order(10) == [*"7950468123"]
    tasks = pd.Index(np.random.default_rng(0).permutation(500))
    order = tasks[audit_order(tasks)]
    assert order[order < 10].astype(str).tolist() == in_audit_order(10)
    assert abs(np.corrcoef(order, np.arange(500))[0, 1]) < 0.1


def test_the_reach_of_an_audit_shows_new_tasks_but_not_in_another_sample():
    tasks, audited = pd.Index(in_audit_order(1000)), pd.Index(in_audit_order(500)[:50])
    assert audit_reach(tasks, tasks[:50]).tolist() == [True] * 50
    reached = audit_reach(tasks, audited)
    assert tasks[: len(reached)][reached].equals(audited)
    assert 30 < np.sum(~reached) < 70
    assert len(audit_reach(tasks, tasks.to_series().sample(50, random_state=0))) == 0
    assert len(audit_reach(tasks, tasks[:0])) == 0


def test_check_has_the_least_sure_first_and_nothing_that_is_known():
    answers, gold = crowd(), pd.Series({"3": "ant"})
    summary = fit(CrowdLabels(answers, answers["task"].unique(), gold=gold))
    html = review_page(summary, reviewed=pd.Series({"5": "bee"}))
    confidence = summary.tasks()["confidence"].drop(["3", "5"])
    assert queued(html, "check") == confidence.sort_values(kind="stable").index.tolist()


def test_the_audit_does_not_depend_on_check():
    labels = pd.Series("ant", in_audit_order(40)[:10])
    html = review_page(fit(crowd()), reviewed=labels)
    assert queued(html, "audit") == in_audit_order(40)


@pytest.mark.parametrize("is_in_a_file", [False, True])
def test_check_passes_over_audited_tasks_and_lists_them(is_in_a_file, tab, run):
    audited = in_audit_order(40)[:10]
    if not is_in_a_file:
        tab.open(run(crowd()), "audit").press(*"1" * 10)
    page = run(crowd(), audit=pd.Series("ant", audited) if is_in_a_file else None)
    checked = tab.open(page).decide(*"2" * 15)
    assert tab.text("#count") == "15 of 30 decided"
    order = queued(review_page(fit(crowd())), "check")
    assert checked == [task for task in order if task not in audited][:15]
    # The same tasks as if none had been audited, which the audit's estimate relies on.
    start = order[: order.index(checked[-1]) + 1]
    assert len(start) > 15
    assert tab.labels() == {task: "ant" if task in audited else "bee" for task in start}


@pytest.mark.parametrize("content", ["texts", "images"])
def test_large_contents_shorten_the_queues_and_not_the_limit(
    content, tmp_path, monkeypatch
):
    monkeypatch.setattr(_review_page, "_PAGE_BYTES", 500_000)
    noise = np.random.default_rng(0).integers(256, size=(800, 800, 3), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "noise.jpg")
    one = {"texts": "<é" * 5_000 + "." * 10**6, "images": tmp_path / "noise.jpg"}
    html = review_page(fit(crowd()), **{content: texts().map(lambda _: one[content])})
    assert len(html.encode()) < 550_000
    audit = queued(html, "audit")
    assert 3 < len(audit) < 40
    assert audit == in_audit_order(40)[: len(audit)]


def test_check_shows_a_task_and_saves_confirmed_and_corrected_labels(tab, tmp_path):
    summary = fit(crowd())
    report = summary.tasks()
    first = report["confidence"].idxmin()
    cut = Cut(np.zeros(40), report.index == first, 0.0, np.zeros(40, int))
    images = {task: np.full((8, 8), 0.5) for task in report.index}
    html = review_page(replace(summary, cut=cut), texts=texts(), images=images)
    (tmp_path / "review.html").write_text(html, encoding="utf-8")
    tab.open(tmp_path / "review.html")

    assert tab.text("#text") == f"Text {first}"
    assert tab.page.evaluate("document.images[0].naturalWidth") == 8
    assert tab.text("#label") == report["label"][first]
    assert "Pruned" in tab.text("#task")
    for name, n in crowd().query("task == @first")["label"].value_counts().items():
        assert tab.page.get_by_role("button", name=f"{name} {n} vote").is_visible()

    confirmed, chosen, skipped, undone = tab.decide("Enter", "2", "s", "3")
    tab.press("u")
    assert tab.task == undone
    assert "Pruned" not in tab.text("#task")
    assert tab.text("#count") == "2 of 40 decided, 1 skipped"
    assert "2 not downloaded" in tab.text("footer")
    assert tab.labels() == {confirmed: report["label"][first], chosen: "bee"}
    assert "not downloaded" not in tab.text("footer")

    tab.press("ArrowLeft")
    assert tab.task == skipped
    tab.press("ArrowLeft", "1")
    assert tab.task == undone
    assert "1 not downloaded" in tab.text("footer")
    tab.page.reload()
    assert (tab.task, tab.labels()[chosen]) == (undone, "ant")


def test_a_held_key_or_a_double_click_decides_one_task(tab, run):
    tab.open(run(crowd()))
    for _ in range(3):
        tab.page.keyboard.down("1")
    tab.page.keyboard.up("1")
    tab.page.dblclick("#confirm")
    tab.page.click("#skip")
    tab.press("Enter")  # confirms, and does not press the clicked button again
    assert tab.text("#count") == "3 of 40 decided, 1 skipped"
    with tab.page.expect_download() as event:
        tab.press("Control+s")
    project = tab.page.title().removeprefix("Review labels: ")
    assert re.fullmatch("crowd-[0-9a-f]{10}", project)
    assert event.value.suggested_filename == f"reviewed-{project}.csv"


def test_undo_retraces_the_steps_after_a_download_and_a_reload(tab, run):
    first, second, third = tab.open(run(crowd())).decide(*"111")
    tab.press("ArrowLeft", "ArrowLeft", "ArrowLeft", "2")
    tab.download()
    tab.page.reload()
    tab.press("u")
    assert tab.task == first
    assert tab.labels() == dict.fromkeys([first, second, third], "ant")
    tab.page.reload()
    tab.press("u")
    assert (tab.task, list(tab.labels())) == (third, [first, second])
    tab.press("u", "u")
    assert tab.text("#saved-check") == "0 decided, 2 not downloaded."
    assert tab.labels() == {}


def test_progress_counts_earlier_runs(tab, run):
    tab.open(run(crowd(130), reviewed=pd.Series("ant", in_audit_order(130)[:30])))
    tab.press("1")
    assert tab.text("#count") == "31 of 130 decided"
    assert tab.text("#goal") == "69 more to reach 100"


def test_progress_has_a_near_goal_and_check_says_what_it_finds(tab, run):
    tab.open(run(crowd(130, classes=["ant"] * 50 + ["bee"])))
    assert tab.text("#goal") == "100 more to reach 100"
    tab.page.evaluate(
        "for (let i = 0; i < 100; i++) document.querySelector('#confirm').click()"
    )
    tab.press(*"222")
    assert tab.text("#goal") == "27 more to reach 130"
    assert tab.text("#yield") == "You corrected 3 of the last 20."
    tab.page.click("#open-audit")
    assert "corrected" not in tab.text()


def test_the_audit_looks_the_same_whatever_the_votes(tab, run):
    seen = []
    for seed in range(2):
        tab.open(run(crowd(seed=seed), texts=texts()), "audit")
        tab.press("Enter")  # There is no label to confirm.
        seen.append((tab.page.inner_html("#work"), tab.text("#count")))
    assert seen[0] == seen[1]
    assert seen[0][1] == "0 of 40 decided"
    assert "vote" not in tab.text("#work")


def test_skipped_audit_tasks_are_warned_of_and_offered_again(tab, run):
    tab.open(run(crowd(4)), "audit")
    tasks = tab.decide("1", "s", "s", "2")
    assert tasks == in_audit_order(4)
    assert "flatters" in tab.text("#skips")
    tab.press("Tab", "Enter")
    assert tab.decide("3", "3") == tasks[1:3]
    assert tab.text("#skips") == ""
    assert len(tab.labels("audit")) == 4


def test_the_next_run_asks_the_skipped_audit_tasks_first(tab, run):
    skipped, decided = tab.open(run(crowd()), "audit").decide("s", "1")
    tab.page.reload()
    assert tab.task not in (skipped, decided)
    tab.open(run(crowd(), audit=pd.Series({decided: "ant"})), "audit")
    assert tab.task == skipped


@pytest.mark.parametrize("is_in_a_file", [False, True])
def test_new_tasks_come_first_in_the_audit(is_in_a_file, tab, run):
    audit = pd.Series("ant", in_audit_order(40)[:10])
    if not is_in_a_file:
        tab.open(run(crowd()), "audit").press(*"1" * 10)
    tab.open(run(crowd(80), audit=audit if is_in_a_file else None), "audit")
    order = in_audit_order(80)
    start = order[: order.index(audit.index[-1]) + 1]
    new = [task for task in start if task not in audit]
    assert f"has {len(new)} open tasks" in tab.text("#gap")
    assert tab.decide(*"1" * len(new)) == new
    assert tab.text("#gap") == ""
    assert set(tab.labels("audit")) == set(start)


def test_decisions_survive_though_their_tasks_leave_the_page(tab, run, monkeypatch):
    tasks = tab.open(run(crowd())).decide("2", "3")
    monkeypatch.setattr(_review_page, "_N_TASKS", 1)
    tab.open(run(crowd(400)))
    assert tab.labels() == dict(zip(tasks, ["bee", "cat"], strict=True))
    assert "the first 1 of 400" in tab.text("#cap")


@pytest.mark.parametrize("is_taken", [False, True])
def test_the_decisions_of_a_folders_last_project_are_only_offered(is_taken, tab, run):
    (task,) = tab.open(run(crowd())).decide("2")
    alike = crowd().assign(label=lambda t: t["label"].mask(t.index == 0, "aa"))
    tab.open(run(alike, source="other.csv"))
    assert tab.text("#saved-check") == "No decisions yet."
    assert "holds 1 decision of the project" in tab.text("#offer")
    tab.page.click("#take" if is_taken else "#leave")
    tab.page.reload()
    assert tab.text("#offer") == ""
    assert tab.text("#count") == f"{is_taken:d} of 40 decided"
    assert not is_taken or tab.labels() == {task: "bee"}


def test_a_task_whose_text_has_changed_is_asked_again(tab, run):
    changed, kept = tab.open(run(crowd(), texts=texts())).decide("1", "2")
    tab.open(run(crowd(), texts=texts().mask(texts().index == changed, "New")))
    assert (tab.task, tab.labels()) == (changed, {kept: "bee"})


def test_files_too_large_to_repeat_are_named(tab, run, monkeypatch):
    monkeypatch.setattr(_review_page, "_EARLIER_BYTES", 20)
    tab.open(run(crowd(), reviewed=pd.Series("ant", [*"123"])))
    assert "repeat: known.csv. Keep that" in tab.text("#partial-check")
    assert tab.text("#partial-audit") == ""


def test_two_tabs_keep_each_others_work(tab, run):
    page = run(crowd())
    other = Tab(tab.page.context.new_page()).open(page)
    tab.open(page).press("s")
    tasks = tab.decide("1") + other.decide("2")
    expected = dict(zip(tasks, ["ant", "bee"], strict=True))
    tab.page.get_by_text("2 of 40 decided").wait_for()
    assert tab.labels() == other.open(page).labels() == expected
    other.page.close()


@pytest.mark.parametrize(
    "script",
    [
        "Object.defineProperty(window, 'localStorage', {get() { throw Error() }})",
        "for (let n = 2 ** 23; n >= 1; n /= 2)"
        " try { localStorage.setItem(n, 'x'.repeat(n)) } catch {}",
    ],
    ids=["turned off", "full"],
)
def test_without_storage_the_page_says_so_and_still_works(script, browser, run):
    with reviewer(browser) as tab:
        tab.page.add_init_script(script)
        (task,) = tab.open(run(crowd())).decide("1")
        assert "cannot store your decisions" in tab.text("[role=alert]")
        assert tab.labels() == {task: "ant"}


@pytest.mark.parametrize(
    ("classes", "keys", "expected"),
    [
        (ascii_uppercase, "aKsuz", "A K S U Z"),
        (range(11), ["1", "0", "0", "1", "Enter", "7"], "10 0 1 7"),
        (range(60), ["5", "9", "3", "Escape", "4", "2"], "59 42"),
        (["-2", "0", "0.5", "1"], [*"-20.51"], "-2 0.5 1"),
        (["0:bad", "1:good", "b", "other"], "10ba", "1:good 0:bad b other"),
    ],
)
def test_a_class_named_by_a_letter_or_a_number_has_that_key(
    classes, keys, expected, tab, run
):
    labels = np.resize(np.repeat([str(name) for name in classes], 3), 180)
    tab.open(run(crowd(60).assign(label=labels))).press(*keys)
    assert list(tab.labels().values()) == expected.split()


@pytest.mark.parametrize("width", [390, 820, 1280])
def test_short_names_stay_on_one_line(width, tab, run):
    tab.page.set_viewport_size({"width": width, "height": 720})
    tab.open(run(crowd(200, classes=[f"c{i}x" for i in range(20)])))
    tab.press("Enter", "ArrowLeft")  # One class now has its votes and "Your choice".
    heights = "names => names.map(name => name.getBoundingClientRect().height)"
    assert max(tab.page.locator("#classes bdi").evaluate_all(heights)) < 25


@pytest.mark.parametrize("n_classes", [20, 60])
def test_many_classes_are_searched(n_classes, tab, run):
    classes = ["Sûre", "unsure", *(f"kind {i}" for i in range(n_classes - 2))]
    answers = crowd(n_classes).assign(label=np.repeat(classes, 3))
    tab.open(run(answers, texts=texts(60, "Line\n" * 99)), "audit")
    tab.press("PageDown")
    tab.page.wait_for_function("() => document.querySelector('#task').scrollTop > 0")
    tasks = []
    for query, keys in [("sure", []), ("sure", ["ArrowDown"] * 2), ("17 ki", [])]:
        tab.press(*["/"] * (n_classes == 20), *query, *keys)
        tasks += tab.decide("Enter")
    tab.page.focus("#task")
    tab.press(*["/"] * (n_classes == 20), *"such", "Enter")
    assert "No class matches" in tab.text()
    tab.press("Escape", "ArrowRight", "Control+z")
    assert tab.text("#count") == f"3 of {n_classes} decided"
    assert [*map(tab.labels("audit").get, tasks)] == ["Sûre", "unsure", "kind 17"]


def test_users_text_stays_text_and_fits_a_narrow_window(tab, run):
    markup = "</script><!--<script><img src=x onerror=alert(1)> $data " + "w" * 300
    answers = crowd(1, classes=[markup]).assign(
        task=markup, label=[markup, markup, "b"]
    )
    tab.page.set_viewport_size({"width": 320, "height": 600})
    tab.open(run(answers, texts=pd.Series({markup: markup})))
    assert tab.task == tab.text("#text") == markup
    assert tab.page.locator("img").count() == 1
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 320
    tab.press("1")
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 320
    assert tab.labels() == {markup: markup}
