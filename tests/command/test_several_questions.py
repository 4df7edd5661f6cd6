import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import chromium, reviewer
from command_helpers import IDS, N_ANSWERED, TRUTH, waum, write

from waum_sklearn import Consensus, MultiOutputAggregator, html_report
from waum_sklearn._command._cli import main
from waum_sklearn.datasets import make_crowd

ASKED = "--question question"
STARS = pd.Series(np.arange(60) % 3 + 1, IDS).astype(str)
SPAM = "=<b>spam"


@pytest.fixture
def answers(inputs):
    """Three questions. Ten tasks lack the stars, and nobody found spam."""
    film = pd.read_csv("answers.csv", dtype=str)
    stars = make_crowd(STARS[:40], n_workers=6, random_state=0)
    parts = {"film": film, "stars": stars, SPAM: film.assign(label="good")}
    table = pd.concat(part.assign(question=name) for name, part in parts.items())
    table.to_csv("rubric.csv", index=False)
    return table


def table(name, out="out"):
    found = pd.read_csv(f"{out}/{name}.csv", dtype={"task": str, "label": str})
    assert found.columns[1] == "question"
    return found.set_index(list(found.columns[:2]))


def of(question, found):
    return found.xs(question, level="question")


@pytest.mark.parametrize("data", ["", "--texts texts.csv"])
def test_one_run_gives_what_separate_runs_give(answers, data):
    waum(f"{ASKED} {data} --budget 30 --exclude-workers w1", "rubric.csv")
    alone = waum(f"{data} --exclude-workers w1", out="alone")
    tasks = table("tasks")
    film = of("film", tasks).dropna(axis=1, how="all")
    pd.testing.assert_frame_equal(film, alone, check_dtype=False)
    assert tasks.index[:3].tolist() == [
        ("000", q) for q in [f"'{SPAM}", "film", "stars"]
    ]
    assert len(of("stars", tasks)) == (60 if data else 40)
    assert len(table("train")) == 140 - (tasks["pruned"].sum() if data else 0)
    assert table("relabel")["n_more_answers"].sum() == 30
    workers = table("workers")
    assert workers["n_answers"].sum() == len(answers)
    assert workers.query("excluded").index.unique("worker").tolist() == ["w1"]
    assert not of(f"'{SPAM}", workers)["to_check"].any()

    main(f"predict out rubric.csv {ASKED} {data} --out new".split())
    main(f"predict alone answers.csv {data} --out new-alone".split())
    expected = pd.read_csv("new-alone/tasks.csv")["proba_good"]
    assert of("film", table("tasks", "new"))["proba_good"].tolist() == expected.tolist()
    with pytest.raises(SystemExit, match="Give --question as then"):
        main(f"predict out answers.csv {data} --out new".split())


def test_gold_and_audits_are_per_question(answers, capsys):
    waum(ASKED, "rubric.csv", "out")
    was = table("tasks").at[("000", "stars"), "label"]
    now = "1" if was != "1" else "2"
    write("gold.csv", f"task,question,label\n000,stars,{now}\n000,plot,dull\n")
    audit = pd.DataFrame({"task": IDS, "question": "film", "label": TRUTH})
    audit[:N_ANSWERED:2].to_csv("audit.csv", index=False)
    waum(f"{ASKED} --gold gold.csv --audit audit.csv --format csv", "rubric.csv")
    assert table("tasks").loc["000", "source"].tolist() == ["crowd", "gold", "gold"]
    assert table("changes").at[("000", "stars"), "label"] == now
    printed = capsys.readouterr()
    assert "Ignored 1 questions of gold.csv" in printed.err
    assert re.search(r"film +0\.\d\d  \d+\.\d% \(90% interval", printed.out)
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert page.index("The questions") < page.index("Who is good at what")
    assert page.count("<small>not measured") == 2
    assert SPAM not in page
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(set(ids)) == len(ids)
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(ids)
    write("gold.csv", "task,label\n000,good\n")
    with pytest.raises(SystemExit, match="question"):
        waum(f"{ASKED} --gold gold.csv", "rubric.csv")


def test_a_question_that_the_model_lacks_is_pointed_out(answers, capsys):
    waum(ASKED, "rubric.csv")
    predict = f"predict out later.csv {ASKED} --out new".split()
    answers.replace("stars", "plot").to_csv("later.csv", index=False)
    main(predict)
    assert "questions 'plot' are not among the model's" in capsys.readouterr().err
    assert table("tasks", "new").index.unique(1).tolist() == [f"'{SPAM}", "film"]
    answers.query("question == 'stars'").assign(question="plot").to_csv("later.csv")
    with pytest.raises(SystemExit, match="questions 'plot' are not among"):
        main(predict)


def test_a_box_that_nobody_ticks_later_is_no(inputs):
    rows = [f"{t},w{w},{['a', 'a|b', ''][t % 3]}" for t in range(30) for w in range(3)]
    write("ticks.csv", "\n".join(["task,worker,label", *rows]))
    waum("--question @class", "ticks.csv")
    write("later.csv", "task,worker,label\nx,w0,a\nx,w1,a\ny,w0,\ny,w1,\n")
    main(["predict", "out", "later.csv", "--question", "@class", "--out", "new"])
    assert table("tasks", "new")["label"].tolist() == ["yes", "no", "no", "no"]
    write("later.csv", "task,worker,label\ny,w0,\ny,w1,\n")
    main(["predict", "out", "later.csv", "--question", "@class", "--out", "new"])
    assert table("tasks", "new")["label"].tolist() == ["no", "no"]


def test_one_answer_makes_no_other_task_certain(answers):
    rare = answers[:1].assign(question="rare")
    pd.concat([answers, rare]).to_csv("rubric.csv", index=False)
    waum(f"{ASKED} --texts texts.csv", "rubric.csv")
    main(["predict", "out", "--texts", "texts.csv", "--out", "new"])
    for out in ("out", "new"):
        confidence = of("rare", table("tasks", out))["confidence"]
        assert confidence.median() == pytest.approx(2 / 3, abs=1e-4)


def test_the_grid_shows_who_is_good_at_what(answers):
    fitted = MultiOutputAggregator(Consensus()).fit(answers.query("question != @SPAM"))
    grid = html_report(fitted).partition('id="grid"')[2].partition("</table>")[0]
    accuracy = fitted.worker_report()["estimated_accuracy"]
    row = grid.partition("<bdi>w7</bdi>")[2].partition("</tr>")[0]
    assert re.findall(r">(\d*)</td>", row) == [
        f"{100 * accuracy['w7', 'film']:.0f}",
        "",
    ]


def test_a_review_goes_through_the_download_and_back(answers):
    flags = f"{ASKED} --texts texts.csv"
    waum(flags, "rubric.csv")
    with chromium() as browser, reviewer(browser) as tab:
        tab.open("out/review.html")
        checked, asked = tab.task, []
        assert tab.page.locator("#questions button").count() == 3
        # Nobody called a film "bad" under the first question, but a reviewer can.
        for key in ["1", "Enter", "3"]:
            assert tab.task == checked
            asked.append(tab.text("#question"))
            tab.press(key)
        assert asked == [SPAM, "film", "stars"]
        assert tab.task != checked
        tab.press("ArrowLeft")
        assert "✓ bad" in tab.text("#questions")
        tab.page.click("#questions button:nth-child(2)")
        assert (tab.task, tab.text("#question")) == (checked, "film")
        gold = tab.download(folder=".")

        tab.open("out/review.html", "audit")
        assert "%" not in tab.text("#questions")
        audited = tab.decide(*"221" * 4)
        assert audited == np.repeat(audited[::3], 3).tolist()
        audit = tab.download("audit", ".")

        waum(f"{flags} --gold {gold} --audit {audit}", "rubric.csv")
        known = table("tasks").query("source == 'gold'")["label"]
        assert known[checked].tolist()[::2] == ["bad", "3"]
        assert known[audited[0]].tolist() == ["good", "good", "1"]
        assert len(known) == 15
        tab.page.evaluate("localStorage.clear()")
        tab.open("out/review.html", "audit")
        assert tab.task not in audited
        assert tab.text("#count").startswith("12 of 180")
        assert len(pd.read_csv(tab.download("check", "."))) == 3
