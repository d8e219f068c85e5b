import json
import subprocess
import sys

from servers import ROOT, environment, likewise


def python(*arguments):
    subprocess.run([sys.executable, "-m", *map(str, arguments)], cwd=ROOT, env=environment(), check=True)


def test_training_is_seeded_and_gives_weights_that_match(tmp_path):
    python("training.generate", tmp_path / "sets", "--sets", "6", "--seed", "3")
    for task, copies in (("lookup", 2), ("group", 1)):
        sets = sorted((tmp_path / "sets" / task).iterdir())
        for copy in range(copies):
            python(
                "training",
                task,
                tmp_path / f"{task}-{copy}.npy",
                "--steps",
                "400",
                "--networks",
                "1",
                "--generated",
                *sets,
            )
    assert (tmp_path / "lookup-0.npy").read_bytes() == (tmp_path / "lookup-1.npy").read_bytes()

    (tmp_path / "rows.csv").write_text(
        "name,city\nPriya Natarajan,Portland\nPriya Natarajn,Portland\nHugo Marchetti,Leeds\n"
    )
    (tmp_path / "asked.csv").write_text("name,city\nHugo Marcheti,Leeds\nWendy Calloway,Hull\n")
    weights = {f"LIKEWISE_{task.upper()}_WEIGHTS": f"{task}-0.npy" for task in ("lookup", "group")}
    likewise("match", "rows.csv", "asked.csv", "--columns", "name,city", "-o", "out.json", cwd=tmp_path, env=weights)
    found, stranger = json.loads((tmp_path / "out.json").read_text())["results"]
    assert (found["candidates"][0]["key"], stranger["decision"]) == (3, "no_match")
    assert found["candidates"][0]["confidence"] > 0.5
    # So short a training leaves the network unsure.
    arguments = "--columns", "name,city", "--accept", '{"confidence": 0.1}'
    grouped = likewise("group", "rows.csv", *arguments, cwd=tmp_path, env=weights)
    assert grouped.stderr.splitlines()[-1] == "3 rows in 2 groups"
