"""Parsing the command line, and ending well."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from rushlight._version import __version__
from rushlight.cli import _run
from rushlight.compat._aliases import is_eager_requested

# What a shell reports for a program that SIGINT or SIGPIPE ended.
INTERRUPTED, PIPE_CLOSED = 130, 141
DEMO_STEPS = 800


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, by default the process's, and return its exit status."""
    arguments = _parser().parse_args(argv)
    return arguments.perform(arguments)


def _run_program(arguments: argparse.Namespace) -> int:
    command = arguments.command[arguments.command[:1] == ["--"] :]
    try:
        if not command:
            raise _run.LaunchError("expected a script, or -m and a module (see --help)", 2)
        eager = arguments.eager or is_eager_requested()
        _run.run(command[0], command[1:], arguments.is_module, eager, arguments.report)
    except _run.LaunchError as error:
        print(f"rushlight run: {error}", file=sys.stderr)
        return error.status
    return 0


def _check_scripts(arguments: argparse.Namespace) -> int:
    from rushlight.cli import _check  # `run` starts sooner without it

    try:
        return _check.check(arguments.scripts)
    except _check.SourceError as error:
        print(f"rushlight check: {error}", file=sys.stderr)
        return 2


def _change_stand_in(arguments: argparse.Namespace) -> int:
    from rushlight.compat import _stand_in

    try:
        folder = _stand_in.environment_folder(arguments.break_system_packages)
        if arguments.remove:
            print(f"{'Removed the' if _stand_in.remove(folder) else 'There is no'} stand-in in {folder}")
        else:
            _stand_in.install(folder)
            print(f"torch and torchvision are now Rushlight in {folder}")
    except _stand_in.StandInError as error:
        print(f"rushlight stand-in: {error}", file=sys.stderr)
        return 1
    return 0


def _run_demo(arguments: argparse.Namespace) -> int:
    from rushlight.cli import _demo
    from rushlight.cli._text import TextError, read_text, reference_text

    try:
        text = reference_text() if arguments.file is None else read_text(arguments.file, _demo.SHORTEST_TEXT)
        _demo.run(text, arguments.steps, compiled=not arguments.eager)
    except TextError as error:
        print(f"rushlight demo: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits
        return PIPE_CLOSED
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="rushlight", description="Deep learning with PyTorch's API, compiled for the CPU.")
    parser.add_argument("--version", action="version", version=f"rushlight {__version__}")
    commands = parser.add_subparsers(required=True)

    summary = "run a PyTorch program with torch and torchvision resolved to Rushlight"
    run = commands.add_parser("run", help=summary, description=summary, allow_abbrev=False)
    run.set_defaults(perform=_run_program)
    run.add_argument("-m", dest="is_module", action="store_true", help="the program is a module, as with python -m")
    run.add_argument("--eager", action="store_true", help="run each op at once, without deferred mode")
    run.add_argument("--report", action="store_true", help="end with where the time went, and what would save most")
    run.add_argument("command", nargs=argparse.REMAINDER, metavar="SCRIPT ...", help="the program and its arguments")

    summary = "list the PyTorch names that a script uses and Rushlight lacks, without running it"
    check = commands.add_parser("check", help=summary, description=summary)
    check.set_defaults(perform=_check_scripts)
    check.add_argument("scripts", nargs="+", type=Path, metavar="SCRIPT")

    summary = "make Rushlight this environment's torch and torchvision, for installers and for every program"
    stand_in = commands.add_parser("stand-in", help=summary, description=summary)
    stand_in.set_defaults(perform=_change_stand_in)
    stand_in.add_argument("--remove", action="store_true", help="undo it")
    stand_in.add_argument(
        "--break-system-packages", action="store_true", help="change an externally managed environment, as with pip"
    )

    summary = "train a small character-level transformer and print what it writes"
    demo = commands.add_parser("demo", help=summary, description=summary)
    demo.set_defaults(perform=_run_demo)
    demo.add_argument(
        "file",
        nargs="?",
        type=Path,
        metavar="TEXT_FILE",
        help="text in UTF-8 or UTF-16 (default: the language reference that comes with Python)",
    )
    demo.add_argument(
        "--steps",
        type=_step_count,
        default=DEMO_STEPS,
        metavar="N",
        help="how many training steps to take (default: %(default)s)",
    )
    demo.add_argument("--eager", action="store_true", help="run op by op, without compiling")
    return parser


def _step_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, got {text!r}")
    return int(text)
