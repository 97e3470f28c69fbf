"""Agreement, and the lists for the team's lead. All data is simulated."""

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from molcore_flows._reviewing.overview import overview
from notes import CRACK, NOTES, piece_of, review, save, say
from support import command

SCALE = ["sound", "worn", "unsafe"]
DOOR = "The door shuts well enough."


def test_kappa_is_scikit_learns_whoever_answers_first():
    rng = np.random.default_rng(0)
    ranks = rng.integers(3, size=(30, 2))
    save([f"Note {n}." for n in range(30)])
    data = review()
    for case, of_case in enumerate(ranks):
        for who in rng.permutation(2):
            say(data, SCALE[of_case[who]], ["Ann", "Bo"][who], case=case)
    found = overview(data)
    assert found["pairs"] == [{"graders": ["Ann", "Bo"], **found["agreement"]}]
    assert found["agreement"]["kappa"] == pytest.approx(
        cohen_kappa_score(*ranks.T, weights="linear")
    )


def test_the_status_rounds_kappa_as_the_page_does(capsys):
    save([f"Note {n}." for n in range(8)])
    data = review()
    for case, ranks in enumerate([(0, 0)] * 2 + [(2, 2)] * 3 + [(0, 1)] * 2 + [(2, 1)]):
        for grader, rank in zip(["Ann", "Bo"], ranks, strict=True):
            say(data, SCALE[rank], grader, case=case)
    assert overview(data)["agreement"]["kappa"] == 0.625
    command("review", "spec.yaml", "--status")
    assert "0.63" in capsys.readouterr().out


AT_LEAST = {"verdict": "at least"}
UNSURE = ("", {"verdict": "cannot tell"})


@pytest.mark.parametrize(
    ("bo", "counts"),
    [
        ([("worn", {})], (1, 1, 0)),
        ([("unsafe", AT_LEAST)], (1, 0, 0)),
        ([("worn", AT_LEAST)], (0, 0, 1)),
        ([UNSURE], (0, 0, 1)),
        ([("worn", {"finding": 0}), UNSURE], (0, 0, 1)),
        ([("unsafe", {"piece": CRACK})], (1, 0, 0)),
        ([("worn", {"piece": CRACK})], None),
    ],
)
def test_only_equal_grades_agree_and_every_conflict_counts(bo, counts):
    save()
    data = review()
    say(data, "worn")
    for grade, fields in bo:
        piece = {"piece": piece_of(data, CRACK)} if "piece" in fields else {}
        say(data, grade, "Bo", **fields | piece)
    team = overview(data)["agreement"]
    assert (team and (team["cases"], team["same"], team["undecided"])) == counts


def test_pieces_are_compared_apart_from_cases():
    save()
    data = review()
    for grader, grades in (("Ann", ["unsafe", "sound"]), ("Bo", ["unsafe", "worn"])):
        for words, grade in zip((CRACK, DOOR), grades, strict=True):
            say(data, grade, grader, piece=piece_of(data, words))
    found = overview(data)
    team = found["agreement"]
    assert (team["cases"], team["pieces"], team["pieces_same"]) == (0, 2, 1)
    assert team["pieces_kappa"] == pytest.approx(
        cohen_kappa_score([2, 0], [2, 1], weights="linear")
    )
    assert f'Bo: worn, of "{DOOR}"' in found["disagreements"][0]["answers"]


def test_the_list_shows_overruled_graders_the_record_doubts_and_marks(capsys):
    save([*NOTES, "Fine."], grades=[None, "sound", None, None])
    data = review()
    say(data, "worn", mark=piece_of(data, CRACK))
    say(data, "worn", "Bo")
    say(data, "unsafe", "Cy", queue="audit", recorded="worn")
    say(data, "", case=2, verdict="cannot tell", note="The cellar was locked.")
    say(data, "worn", case=1, verdict="at least")
    say(data, "sound", case=3)
    say(data, "sound", "Cy", case=3, queue="audit", recorded="sound")
    found = overview(data)
    assert [tuple(row.values()) for row in found["disagreements"]] == [
        ("v1", "waiting", ["sound"], ["Ann: at least worn"]),
        (
            "v0",
            "overruled as unsafe by Cy, in the audit",
            [],
            [f'Ann: worn, marking "{CRACK}"', "Bo: worn", "Cy: unsafe"],
        ),
        ("v2", "could not tell", [], ["Ann: cannot tell (The cellar was locked.)"]),
    ]
    assert [(row["piece"], row["status"]) for row in found["marks"]] == [
        (f'"{CRACK}"', "superseded")
    ]
    command("review", "spec.yaml", "--status")
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("overruled", "The cellar was locked.", CRACK))
