import json

import numpy as np
import pytest
from servers import likewise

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
    found = figures(folder, "--precision", "0.6")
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
