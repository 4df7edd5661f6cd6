import ast
import pickle
import re
from pathlib import Path

import pytest

import waum_sklearn
from waum_sklearn._utils._messages import Message, cure, in_flags


@pytest.mark.parametrize(
    ("message", "python", "flags"),
    [
        (
            cure("Give {}.", layout="wide", label=("A 1", "b")),
            'Give layout="wide", label=["A 1", "b"].',
            'Give --layout wide --label "A 1" --label b.',
        ),
        (cure("Name one with {label}."), "with label=.", "with --label."),
        (
            cure("{}", missing=("-1", "--", "")),
            'missing=["-1", "--", ""]',
            '--missing -1 --missing=-- --missing ""',
        ),
        (cure("{}", label=("$x*",)), 'label="$x*"', "--label '$x*'"),
        (cure("{}", prune_by="class"), 'prune_by="class"', "--prune-by class"),
        (cure("{}", alpha=0), "alpha=0", "--alpha 0"),
    ],
)
def test_python_and_the_command_each_word_a_cure(message, python, flags):
    assert message.endswith(python)
    assert in_flags(message).endswith(flags)


def test_a_cure_outlasts_joining_and_a_trip_to_another_process():
    joined = Message.of(["a: " + cure("{task}") + ".", "b"], "\n")
    assert in_flags(pickle.loads(pickle.dumps(ValueError(joined)))) == "a: --task.\nb"


def test_users_text_stays_as_it_is():
    cause = """The file task=1/a.csv has {label} and label="x". """
    assert in_flags(cause + cure("{}", task="{0}")) == cause + '--task "{0}"'


def test_the_reader_writes_no_argument_as_prose():
    prose = re.compile(r"\b(task|worker|label|question|layout|missing|encoding)=")
    for path in Path(waum_sklearn.__file__).parent.glob("_reading/*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
        texts = [
            n for n in nodes if isinstance(n, ast.Constant) and n not in docstrings
        ]
        assert not [text.value for text in texts if prose.search(str(text.value))]
