"""The project installs with its declared dependencies alone, and runs away from the checkout."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from contextlib import contextmanager

import pytest
from servers import ROOT, Server, environment, lines

ENVIRONMENT = {name: value for name, value in environment().items() if name not in ("PYTHONPATH", "GIT_INDEX_FILE")}


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def running(folder, *command):
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen([*command, "--port", "0"], cwd=folder, env=ENVIRONMENT, stdout=log, stderr=log)
    try:
        with Server(process, folder / "log", None) as server:
            yield server
    finally:
        process.terminate()
        process.wait()


def demo_match(server):
    row = {"name": "Jonh Sward", "street": "12 Larkspur St", "city": "Redmond", "zip": "98052"}
    (result,) = server.call("POST", "/v1/indexes/customers/fuzzy-lookup", {"rows": [row]})["results"]
    return result["decision"], result["candidates"][0]["row"]["name"]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The folder of programs of a new virtual environment. The tests share it, to fetch the dependencies once."""
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, with_pip=True, symlinks=os.name != "nt")
    yield folder / ("Scripts" if os.name == "nt" else "bin")
    shutil.rmtree(folder)


def wheel(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    with zipfile.ZipFile(built) as archive:
        tops = {name.partition("/")[0] for name in archive.namelist() if ".dist-info/" not in name}
    assert tops == {"likewise", "likewise_engine"}
    return built


def git_url(folder):
    """A repository of the files as they are now, committed or not."""
    if not shutil.which("git") and not os.environ.get("CI"):
        pytest.skip("git is not installed")
    run("git", "init", folder)
    git = ["git", "--git-dir", folder / ".git", "--work-tree", ROOT, "-c", "commit.gpgsign=false"]
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--no-verify", "-m", "Test")
    return f"git+{folder.as_uri()}"


def files(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_installs_and_runs_beside_the_users_own_packages(source, programs, tmp_path):
    pip = [programs / "python", "-m", "pip"]
    run(*pip, "uninstall", "--yes", "likewise")
    run(*pip, "install", "--no-compile", source(tmp_path / "source"))
    for name, package in (("app", "likewise"), ("indexes", "likewise_engine")):
        (installed,) = programs.parent.glob(f"[Ll]ib/**/site-packages/{package}")
        assert files(installed) == files(ROOT / name / package)
        (tmp_path / name).mkdir()
        (tmp_path / name / "own.py").write_text("OURS = True")
    (tmp_path / "known.csv").write_text("id,name\n1,Ada Byron\n2,Grace Hopper\n")
    (tmp_path / "new.csv").write_text('name\n"HOPPER, Grace"\n')

    arguments = ["match", "known.csv", "new.csv", "--columns", "name", "--key", "id"]
    program = """import app.own, indexes.own, likewise
print(likewise.match("known.csv", "new.csv", columns="name", key="id")["match_id"][0])"""
    for _ in ("as namespace packages", "as ordinary ones"):
        for command in ([programs / "likewise"], [programs / "python", "-m", "likewise"]):
            (line,) = lines(run(*command, *arguments, cwd=tmp_path))
            assert line["match_id"] == "2"
        assert run(programs / "python", "-c", program, cwd=tmp_path).strip() == "2"
        for name in ("app", "indexes"):
            (tmp_path / name / "__init__.py").touch()
    with running(tmp_path, programs / "likewise", "serve", "--demo") as server:
        assert demo_match(server) == ("match", "John Sward")
        assert server.get("/docs").is_success
        program = f"import likewise; print(likewise.Client('{server.base_url}').index('customers').row(1)['name'])"
        assert run(programs / "python", "-c", program, cwd=tmp_path).strip() == "John Sward"


def test_the_demo_script_works_from_any_folder(tmp_path):
    with running(tmp_path, sys.executable, ROOT / "scripts" / "run.py", "demo") as server:
        assert demo_match(server) == ("match", "John Sward")
