"""The commands, and the exit status: 0 done, 2 bad input or usage, 1 any other failure."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import sigsim
from sigsim.cli.build import build, info
from sigsim.cli.demo import demo
from sigsim.cli.doctor import doctor
from sigsim.cli.run import run
from sigsim.cli.search import neighbors, search
from sigsim.cli.stages import cluster, embed, pick
from sigsim.errors import counted
from sigsim.jobs.failures import Stopped, failure_of
from sigsim.terminal import tell


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer would show the extra arguments, which may be pieces of a secret."""
        ctx.allow_extra_args = True
        if extra := super().parse_args(ctx, args):
            count = counted(len(extra), "argument")
            ctx.fail(f"{count} too many; put quotes around a glob, a filter or JSON")
        return extra


app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (search, neighbors, cluster, embed, pick, build, info, run, demo, doctor):
    app.command(cls=_Command)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"sigsim {sigsim.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Exact similarity search over very large tables of signatures."""


def main() -> None:
    atexit.register(gc.freeze)  # or Python's exit walks all that was imported, for half a second
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = _show_warning
    log = logging.getLogger("sigsim")
    log.handlers, log.propagate = [_Teller()], False
    log.setLevel(logging.INFO)
    try:
        app(prog_name="sigsim")
    except BrokenPipeError:  # as under `| head`; keep Python from complaining again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (Exception, Stopped) as error:
        failure = failure_of(error)
        failure.tell()
        sys.exit(failure.exit_status)


class _Teller(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    tell(f"warning: {message}")
