import pytest

from waum_sklearn._command._wording import in_flags


@pytest.mark.parametrize(
    ("message", "worded"),
    [
        (
            'Read it with layout="wide", label=["A 1", "b"].',
            'Read it with --layout wide --label "A 1" --label b.',
        ),
        ("Give label=.\n  'a'  'label=.'", "Give --label.\n  'a'  'label=.'"),
        ("Name one with label=.", "Name one with --label."),
        (
            'Give missing=["-1", "--", ""]',
            'Give --missing -1 --missing=-- --missing ""',
        ),
        ('Give label="$x*"', "Give --label '$x*'"),
        ("or use aggregation='weighted'.", "or use --aggregation weighted."),
        (
            "Set prune_by='class' to prune, or lower alpha.",
            "Set --prune-by class to prune, or lower --alpha.",
        ),
    ],
)
def test_arguments_become_flags(message, worded):
    assert in_flags(message) == worded


def test_users_text_stays_as_it_is():
    message = """The worker's file task=1/a.csv has 'label="x"' and 'a  b'."""
    assert in_flags(message) == message
