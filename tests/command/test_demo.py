import re
import subprocess
import sys
from pathlib import Path
from shutil import which

import pytest
from command_helpers import contents, waum

from waum_sklearn._command._cli import main


def test_demo_runs_as_an_installed_command(tmp_path):
    command = which("waum", path=Path(sys.executable).parent) or "waum"
    run = subprocess.run(
        [command, "demo"], cwd=tmp_path, capture_output=True, text=True, check=True
    )

    def percent(name):
        return float(re.search(rf"{name} +([\d.]+)%", run.stdout)[1])

    assert percent("labels of step 1") > percent("majority vote") + 10
    assert percent("labels of step 2") > percent("labels of step 1")
    assert percent("new digits of step 3") > 90
    low, high = re.search(r"interval ([\d.]+)% to ([\d.]+)%", run.stdout).groups()
    assert float(low) < percent("labels of step 2") < float(high)
    assert run.stderr == ""

    report, review = re.search(r"Open (\S+) and (\S+)", run.stdout).groups()
    html = (tmp_path / report).read_text("utf-8")
    assert html.count('<img src="data:image/png') == 36
    assert "workers and reviewer are simulated" in html
    assert "data:image/png" in (tmp_path / review).read_text("utf-8")


def test_the_demo_never_replaces_a_run(inputs):
    waum()
    before = contents("out")
    with pytest.raises(SystemExit, match="which the demo would replace"):
        main(["demo", "--o", "out"])
    assert contents("out") == before
