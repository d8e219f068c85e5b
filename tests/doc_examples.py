"""Runs the examples of a Markdown page, in order, in an empty directory.

- A block fenced as `console` holds commands, each after `$ ` and continued by a final backslash or within single
  quotes, and what they print on standard output and standard error.
- A command must succeed, unless its output starts with `likewise: `.
- In that output `...` stands for any text, and white space does not count.
- Blocks fenced as `pycon` are one Python session, which doctest runs after the commands.
- A block whose fence has `file=NAME`, as in `csv file=customers.csv`, is saved under that name.
- A page that mentions `localhost:8000` or `127.0.0.1:8000` gets a demo server of its own in that place. If it also
  mentions `likewise serve --demo --config NAME`, that server has the page's file of this name as its settings.

Other blocks, such as `sh`, are not run.
"""

import os
import re
import shlex
import subprocess
import sysconfig
from contextlib import ExitStack

from servers import COMMAND, PATIENCE, environment, serve

_BLOCK = re.compile(r"^```(.*)\n((?s:.*?))^```$", re.MULTILINE)
_COMMAND = re.compile(r"^\$ ((?:'[^']*'|\\\n|.)*+)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_ADDRESS = re.compile(r"(?:localhost|127\.0\.0\.1):8000")


def has_examples(page):
    return bool(re.search("```(console|pycon)", page.read_text("utf-8")))


def fits(output, expected):
    pattern = ".*".join(map(re.escape, "".join(expected.split()).split("...")))
    return re.fullmatch(pattern, "".join(output.split())) is not None


def run_examples(page, folder):
    text, work, programs = page.read_text("utf-8"), folder / "work", folder / "bin"
    work.mkdir()
    programs.mkdir()
    (programs / "likewise").write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    (programs / "likewise").chmod(0o700)
    path = os.pathsep.join([str(programs), sysconfig.get_path("scripts"), os.environ["PATH"]])
    variables = environment(PATH=path, no_proxy="127.0.0.1")
    with ExitStack() as stack:
        if _ADDRESS.search(text):
            arguments = ["--demo"]
            if named := re.search(r"likewise serve --demo --config ([\w.-]+)", text):
                settings = next(block for fence, block in _BLOCK.findall(text) if fence.endswith(f"file={named[1]}"))
                (work / named[1]).write_text(settings, "utf-8")
                arguments += ["--config", work / named[1]]
            text = _ADDRESS.sub(f"127.0.0.1:{stack.enter_context(serve(folder, *arguments)).port}", text)
        for fence, block in _BLOCK.findall(text):
            if name := re.search(r"\bfile=(\S+)", fence):
                (work / name[1]).write_text(block, "utf-8")
            elif fence.strip() == "console":
                assert block.startswith("$ "), f"{page.name}: a console block starts with a command:\n{block}"
                for command, expected in _COMMAND.findall(block):
                    _run(command, expected, work, variables)
        if session := [block for fence, block in _BLOCK.findall(text) if fence == "pycon"]:
            (folder / "session.txt").write_text("\n".join(session), "utf-8")
            _run("python -m doctest -o ELLIPSIS -o NORMALIZE_WHITESPACE ../session.txt", "", work, variables)


def _run(command, expected, work, variables):
    run = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=work,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=PATIENCE,
    )
    report = f"$ {command}\nexited with {run.returncode} and printed:\n{run.stdout}\nThe page says:\n{expected}"
    assert fits(run.stdout, expected), report
    assert (run.returncode != 0) == expected.startswith("likewise: "), report
