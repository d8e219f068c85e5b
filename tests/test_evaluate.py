import json

import numpy as np
import pytest
from servers import likewise

from likewise_engine.lookup.quality_metrics import assess_groups
from likewise_engine.model.network import WEIGHTS

REFERENCE = "id,name\na,John Sward\nb,Priya Natarajan\nc,Olga Petrenko\nd,Hugo Marchetti\ne,Hugo Marchetti\n"
SAMPLE = "id,name\n1,JOHN SWARD\n2,Priya Natarajan\n3,Olga Petrenko\n4,Hugo Marchetti\n5,Xu Qwfp\n6,Zed Vwxy\n"
# Row 3 is said to be a stranger, so its match is wrong; row 4 ties; row 5 cannot be found.
TRUTH = "input,reference\n1,a\n2,b\n3,\n4,d\n5,c\n"
COMMAND = ["evaluate", "reference.csv", "sample.csv", "truth.csv", "--columns", "name", "--key", "id"]


@pytest.fixture
def folder(tmp_path):
    for name, text in (("reference", REFERENCE), ("sample", SAMPLE), ("truth", TRUTH)):
        (tmp_path / f"{name}.csv").write_text(text)
    return tmp_path


def figures(folder, *flags, **options):
    run = likewise(*COMMAND, "--json", *flags, cwd=folder, **options)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def test_the_figures_follow_from_the_labels(folder):
    found = figures(folder, "--precision", "0.6", "--min-similarity", "0.01")
    names = "rows", "findable", "top1", "precision", "recall", "recall_with_review", "review_share"
    assert [found[name] for name in names] == [6, 4, 0.75, 0.6667, 0.5, 0.75, 0.1667]
    assert found["calibration_error"] == pytest.approx((1 + 0.5) / 6, abs=0.02)
    assert (found["accept"]["precision"], found["accept"]["recall"]) == (0.6667, 0.5)
    assert figures(folder, "--accept", json.dumps({"confidence": found["accept"]["confidence"]}))["precision"] == 0.6667


def test_rows_that_are_left_out_have_no_true_match(folder):
    found = figures(folder, "--leave-out", "0.9999")
    assert (found["rows"], found["findable"], found["recall"]) == (6, 0, None)


@pytest.mark.parametrize(
    ("truth", "cause"),
    [("a,b\na,1\n", "input does not have"), ("a,b\n1,z\n", "reference does not have"), ("a\n1\n", "1 columns")],
)
def test_labels_that_do_not_fit_are_refused(folder, truth, cause):
    (folder / "truth.csv").write_text(truth)
    run = likewise(*COMMAND, cwd=folder)
    assert (run.returncode, run.stderr.startswith("likewise: truth.csv: "), cause in run.stderr) == (1, True, True)


def test_a_setting_names_other_weights(folder):
    weights = np.zeros(1, WEIGHTS)
    weights["out_bias"] = -20
    np.save(folder / "doubting.npy", weights)
    (folder / "sample.csv").write_text(SAMPLE.replace("Natarajan", "Natarajn"))
    assert figures(folder)["recall"] == 0.5
    assert figures(folder, env={"LIKEWISE_LOOKUP_WEIGHTS": "doubting.npy"})["recall"] == 0.25
    run = likewise(*COMMAND, cwd=folder, env={"LIKEWISE_LOOKUP_WEIGHTS": "truth.csv"})
    assert "The weights file truth.csv cannot be read" in run.stderr


# Equal rows make the groups {1, 2, 3}, {4, 5}, {6}, {7}, {8}. Rows 4 and 5 are things of their own.
LABELLED = "name,city,who\n" + "".join(
    f"{row},{who}\n"
    for row, who in zip(
        [*["John Sward,Redmond"] * 3, *["Olga Petrenko,Lviv"] * 2, "Xu Qwfp,Hull", "Zed Vwxy,Oslo", "Ada Byron,Bath"],
        ["a", "a", "b", "", "", "c", "c", "N/A"],
        strict=True,
    )
)
GROUPS = ["evaluate", "-", "--columns", "name,city", "--entity"]


def test_the_figures_of_groups_follow_from_the_labels():
    found = json.loads(likewise(*GROUPS, "who", "--json", "--precision", "0.25", input=LABELLED).stdout)
    names = "rows", "entities", "groups", "precision", "recall", "f1", "wrongly_merged"
    assert [found[name] for name in names] == [8, 6, 5, 0.25, 0.5, 0.3333, 2]
    assert [(band["rows"], band["right"]) for band in found["bands"]] == [(5, 0.4)]
    assert (found["accept"]["precision"], found["accept"]["recall"]) == (0.25, 0.5)
    assert "No threshold" in likewise(*GROUPS, "who", input=LABELLED).stdout


def test_the_accept_for_groups_is_the_safest_that_loses_nothing():
    def regroup(accept):
        return np.array([0, 0 if accept <= 0.97 else 1, 2, 2 if accept <= 0.72 else 3, 2 if accept <= 0.55 else 4])

    accept = assess_groups(regroup(0.5), np.ones(5), np.array([0, 0, 1, 1, 2]), regroup, 0.99).accept
    assert (accept.confidence, accept.precision, accept.recall) == (0.7, 1, 1)


def test_evaluate_says_which_files_and_columns_it_needs(folder):
    assert "out of --columns" in likewise(*GROUPS, "Name", input=LABELLED).stderr
    assert likewise(*GROUPS[:-1]).returncode == likewise(*COMMAND[:3], *COMMAND[4:]).returncode == 2
    assert likewise(*COMMAND[:2], *COMMAND[4:], *COMMAND[2:4], cwd=folder).returncode == 0
