"""The command line. Nothing heavy is imported until a command runs, so that `--help` is instant."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from likewise.config.process_setup import configure, prepare
from likewise.version import __version__
from likewise_engine.errors import LikewiseError

_Flags = Sequence[tuple[str, str | None, str]]
"""An option of the HTTP API, what its value looks like (None for a switch), and what it does."""

_COMPARISON: _Flags = (
    ("kinds", "NAME=KIND,...", "how columns are read, as born=date,zip=code (default: judged by their values)"),
    ("delimiters", "CHARACTERS", "what splits words, in place of white space and punctuation"),
    ("synonyms", "JSON", 'lists of equivalents, as [["St", "Saint"]]'),
)
_MATCH: _Flags = (
    ("key", "NAMES", "the reference's unique column or columns (default: its row number)"),
    ("map", "JSON", 'input names to reference names, as {"first": "name", "last": "name", "at": ["street", "city"]}'),
    ("where", "JSON", 'values that a reference row must have, as {"is_current": true}'),
    ("between", "JSON", 'ranges that must hold an input\'s value, as {"ordered": ["valid_from", "valid_to"]}'),
    ("limit", "N", "candidates for each row (default: 1)"),
    ("only", "DECISIONS", "keep only some of match,review,no_match"),
    ("min_similarity", "0..1", "drop candidates that are less similar"),
    ("accept", "JSON", 'what a match needs (default: {"similarity": 0, "confidence": 0.9})'),
    ("review", "JSON", 'what a review needs (default: {"similarity": 0, "confidence": 0.3})'),
    ("exhaustive", None, "compare with every reference row"),
    ("explain", None, "add what spoke for and against each candidate"),
    ("entity", "NAME", "a column whose equal values mark reference rows as aliases"),
    ("include", "NAMES", "the further reference columns to return (default: all)"),
)
_GROUP: _Flags = (
    ("key", "NAMES", "the unique column or columns (default: the row number)"),
    ("min_similarity", "0..1", "how similar every member is to its representative, at least"),
    ("accept", "JSON", 'how sure a merge must be (default: {"confidence": 0.5}, or 0 with --min-similarity)'),
    ("together", "JSON", "lists of keys whose rows are one group, as [[1, 2], [5, 8, 9]]"),
    ("apart", "JSON", "lists of keys of whose rows no two are in one group"),
    ("survive", "JSON", 'rules for the clean values, as {"phone": {"newest": "changed"}, "*": "filled"}'),
    ("only", "ROWS", "representatives: one row for each group; duplicates: the groups of two or more"),
    ("explain", None, "add why each row is in its group, or alone"),
    ("previous", "NAME", "a column with the _Entity of an earlier run, blank for new rows; groups keep those ids"),
    ("next_entity", "N", "the first id to give out: the earlier run's _next_entity, or 1 in the first"),
)
_EVALUATE: _Flags = (
    *(flag for flag in _MATCH if flag[0] not in ("limit", "only", "explain", "include", "entity")),
    ("entity", "NAME", "a column whose equal values mark rows as one thing: the reference's aliases, or true groups"),
    ("input_key", "NAMES", "the input's unique column or columns (default: named as --key, else its row number)"),
    ("precision", "0..1", "find the accept confidence that gives this precision (default: 0.99)"),
    ("leave_out", "0..1", "take this share of the true rows out of the reference, to test inputs without a match"),
)
_RUN: _Flags = (
    ("dry_run", None, "say what would happen, and write nothing"),
    ("only", "OUTCOMES", "keep only some of match,review,new,duplicate,inserted,invalid,changed,unchanged"),
    ("as_of", "MOMENT", "when versions start and end, in ISO 8601 (default: now)"),
    ("force", None, "allow ending over half of a dimension's members, and replacing a table's rows by none"),
    ("idempotency_key", "KEY", "a run that has the key of an earlier one gives its answer, and writes nothing twice"),
)
_FILES: _Flags = (
    ("encoding", "NAME", "the input's character encoding (default: utf-8)"),
    ("delimiter", "CHARACTER", "between the input's cells, or 'tab' (default: found from the header)"),
    ("sheet", "NAME", "a workbook's sheet, or its position (default: the one with the columns)"),
    ("header", "NAMES", "the columns of an input that has no header"),
    ("null", "TEXT", "what stands for null in the input, such as NULL"),
    ("quote", "CHARACTER", "what the input's cells are quoted with, or 'none' (default: \")"),
    ("output_prefix", "TEXT", "goes before the name of every added column"),
    ("rename", "JSON", 'other names for added columns, as {"_Key": "customer_id"}'),
    ("raw", None, "put no apostrophe before cells that look like formulas"),
)
_EVALUATE_USAGE = """%(prog)s REFERENCE INPUT TRUTH --columns NAMES [options]
       %(prog)s FILE --entity NAME --columns NAMES [options]"""
_INPUT = ".csv, .tsv, .jsonl, .parquet, .arrow or .xlsx; - for CSV on standard input"


def _add_flags(parser: argparse.ArgumentParser, flags: _Flags) -> None:
    for name, value, text in flags:
        flag = "--" + name.replace("_", "-")
        if value:
            parser.add_argument(flag, metavar=value, help=text)
        else:
            parser.add_argument(flag, action="store_const", const="true", help=text)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("likewise", description="Exact lookups, fuzzy lookups and grouping.")
    parser.add_argument("--version", action="version", version=f"likewise {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    serve = command("serve", "run the HTTP service")
    serve.add_argument("--host", help="the address to listen on (default: 127.0.0.1; others need LIKEWISE_API_KEY)")
    serve.add_argument("--port", type=int, help="default: 8000; 0 takes a free one")
    serve.add_argument("--data-dir", type=Path, metavar="DIR", help="where indexes are kept (default: the user's data)")
    serve.add_argument("--workers", type=int, metavar="1", help="how many processes answer requests")
    serve.add_argument("--demo", action="store_true", default=None, help="serve invented data from a temporary place")

    match = command("match", "find each row of a file in a reference file")
    match.add_argument("reference", type=Path, metavar="REFERENCE", help="the file to look in")
    group = command("group", "group the rows of a file that stand for the same thing")
    for batch, flags in ((match, _MATCH), (group, _GROUP)):
        batch.add_argument("input", type=Path, metavar="INPUT", help=_INPUT)
        batch.add_argument("--columns", required=True, metavar="NAMES", help="what to compare: name,city or JSON")
        batch.add_argument("-o", "--output", type=Path, metavar="OUT", help="its ending is its format (default: print)")
        _add_flags(batch, (*flags, *_COMPARISON, *_FILES))
    evaluate = command("evaluate", "measure matches or groups on a sample whose right answers you know")
    evaluate.usage = _EVALUATE_USAGE
    evaluate.add_argument("reference", type=Path, metavar="REFERENCE", help="the file to look in; alone, to group")
    for name, text in (("input", "the sample"), ("truth", "true pairs: the input's key, then the reference's")):
        # With nargs="?", no flag could stand between the files.
        evaluate.add_argument(name, type=Path, metavar=name.upper(), help=text).required = False
    evaluate.add_argument("--columns", required=True, metavar="NAMES", help="what to compare: name,city or JSON")
    evaluate.add_argument("--json", action="store_true", help="print the figures as JSON")
    _add_flags(evaluate, (*_EVALUATE, *_COMPARISON, *_FILES[:6]))
    run = command("run", "run a pipeline on a file or a table, with stored indexes")
    run.add_argument("pipeline", type=Path, metavar="PIPELINE_FILE", help='JSON, as {"steps": [...]}')
    run.add_argument("input", type=Path, metavar="INPUT", help=f"{_INPUT}; none if it has an `input`").required = False
    run.add_argument("-o", "--output", type=Path, metavar="OUT", help="its ending is its format (default: print)")
    run.add_argument("--data-dir", type=Path, metavar="DIR", help="where the indexes are, or their cache")
    _add_flags(run, (*_RUN, *_FILES))
    triggers = command("triggers", "print the SQL that installs a source table's triggers, or remove them")
    triggers.add_argument("action", choices=("sql", "remove"))
    triggers.add_argument("connection", metavar="CONNECTION", help="one of the connections in the settings")
    triggers.add_argument("table", metavar="TABLE", help="name or schema.name")
    triggers.add_argument("--key", metavar="NAMES", help="for sql: the index's key (default: the primary key)")
    triggers.add_argument("--no-notify", action="store_true", help="for sql: leave out NOTIFY, for a busy table")
    for each in (serve, match, group, evaluate, run, triggers):
        each.add_argument("--config", type=Path, metavar="FILE", help="a TOML file of settings")
    return parser


def main() -> None:
    parser = build_parser()
    arguments = vars(parser.parse_args())
    if (
        arguments["command"] == "evaluate"
        and not arguments["truth"]
        and (arguments["input"] or not arguments["entity"])
    ):
        parser.error("evaluate needs REFERENCE INPUT TRUTH for matches, or one FILE and --entity for groups")
    # As an exception, a stop removes temporary files on its way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(0 if arguments["command"] == "serve" else 128 + number))
    try:
        _run(**arguments)
    except LikewiseError as error:
        sys.exit(f"likewise: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader, such as `head`, has gone. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


def _run(command: str, config: Path | None, **arguments: Any) -> None:
    prepare()

    from likewise.config.settings import load_settings

    settings = load_settings(config, arguments if command == "serve" else {"data_dir": arguments.get("data_dir")})
    configure(settings)
    if command == "serve":
        from likewise.server.serve import serve

        serve(settings)
        return
    if command == "triggers":
        from likewise.cli.triggers import triggers

        triggers(settings, **arguments)
        return

    from likewise.cli import commands

    texts = [(name, value) for name, value in arguments.items() if isinstance(value, str)]
    if command == "run":
        commands.run(arguments["pipeline"], arguments["input"], arguments["output"], texts, settings)
    elif command == "match":
        commands.match(arguments["reference"], arguments["input"], arguments["output"], texts, settings)
    elif command == "evaluate" and not arguments["truth"]:
        commands.evaluate_groups(arguments["reference"], arguments["json"], texts, settings)
    elif command == "evaluate":
        files = arguments["reference"], arguments["input"], arguments["truth"]
        commands.evaluate(*files, arguments["json"], texts, settings)
    else:
        commands.group(arguments["input"], arguments["output"], texts, settings)
