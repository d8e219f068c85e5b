"""Checks the direction of imports by the contracts in pyproject.toml. import-linter cannot be run with `-m`."""

from importlinter.cli import lint_imports_command

if __name__ == "__main__":
    lint_imports_command(["--no-cache"])
