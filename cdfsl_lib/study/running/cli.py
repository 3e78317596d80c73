"""The `cdfsl` command. Each command imports its own code, since PyTorch takes seconds to load."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from cdfsl_lib.errors import InputError, RunError
from cdfsl_lib.study.running import cache, project


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cdfsl", description="A study of cross-domain few-shot classification.")
    commands = parser.add_subparsers(required=True, dest="command")
    run = commands.add_parser("run", help="execute notebooks into outputs/<profile>/")
    run.add_argument("profile", nargs="?", default="demo", help="a name in params/, or a path (default: demo)")
    run.add_argument("notebooks", nargs="*", help="numbers or names (default: all)")
    run.add_argument("-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="set a parameter")
    run.add_argument("--plan", action="store_true", help="list the work, its cost and the missing data, and stop")
    commands.add_parser("init", help="copy the notebooks and profiles to a folder").add_argument("folder", type=Path)
    commands.add_parser("lab", help="open the study in JupyterLab, which gets any further options")
    pruning = commands.add_parser("cache", help="show what is cached, or delete some of it")
    pruning.add_argument("--prune", nargs="*", metavar="KIND", help=f"default: {' '.join(cache.NEED_NO_TRAINING)}")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser, words = build_parser(), list(sys.argv[1:] if arguments is None else arguments)
    options, late = parser.parse_known_args(words)
    try:
        if options.command == "run":
            _run(parser, words, options, late)
        elif options.command == "lab":
            project.lab(late)
        elif late:
            parser.error(f"{options.command} does not take {late[0]}")
        elif options.command == "init":
            project.init(options.folder.expanduser())
        elif options.prune is None:
            cache.show()
        else:
            cache.prune(options.prune)
    except (InputError, RunError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. The same command continues from the last checkpoint.", file=sys.stderr)
        return 130
    return 0


def _run(parser: argparse.ArgumentParser, words: list[str], options: argparse.Namespace, late: list[str]) -> None:
    for flag, name, value, after in zip(words, words[1:], words[2:], words[3:], strict=False):
        if flag == "-p" and not after.startswith("-"):
            fix = f"Write a list as {value},{after}, and notebooks before -p"
            parser.error(f"{after!r} follows -p {name} {value}. {fix}")
    if stray := [argument for argument in late if argument.startswith("-")]:
        parser.error(f"unknown option {stray[0]}. Set a parameter with -p NAME VALUE")
    notebooks = [*options.notebooks, *late]  # argparse leaves over those that follow an option
    if re.fullmatch(r"\d+(_\w+)?", options.profile):
        options.profile, notebooks = "demo", [options.profile, *notebooks]

    from cdfsl_lib.study.running.runner import run

    run(options.profile, notebooks, dict(options.p), options.plan)
