import pytest
from hypothesis import given
from hypothesis.strategies import lists, sampled_from

import cogfit
from cogfit.cli.members import Member, members_named


def test_members_have_labels_and_flags_of_their_own():
    text = r"retention or fast=retention --option form=exponential --prior 'b=Beta(1, 2)'"
    text += r" or C:\lab\mine.py:guess --fix p=0.5"
    assert members_named(text) == {
        "retention": Member("retention", [], [], []),
        "fast": Member("retention", ["form=exponential"], ["b=Beta(1, 2)"], []),
        "guess": Member(r"C:\lab\mine.py:guess", [], [], ["p=0.5"]),
    }


def test_one_model_is_left_alone(tmp_path):
    (tmp_path / "this or that.py").touch()
    assert members_named("retention") == members_named(f"{tmp_path / 'this or that.py'}:model") == {}


@pytest.mark.parametrize("text", ["a or a", "a or", "a or b --fix", "a or b --budget 3", "a or 'b"])
def test_mistakes_are_refused(text):
    with pytest.raises(cogfit.CogfitError):
        members_named(text)


@given(lists(sampled_from(["or", "a", "b=a", "--fix", "x=1", "'", "="]), max_size=7))
def test_any_words_give_members_or_a_plain_error(words):
    try:
        members = members_named(" ".join(words))
    except cogfit.CogfitError:
        return
    assert len(members) <= words.count("or") + 1
