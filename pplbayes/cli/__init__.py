"""The command line. Commands import the library only once they run, which keeps ``--help`` quick."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from pplbayes import __version__
from pplbayes.cli import console
from pplbayes.cli.compare import compare
from pplbayes.cli.fit import fit
from pplbayes.cli.mistakes import explain
from pplbayes.cli.names import in_options
from pplbayes.cli.predict import predict
from pplbayes.findings import FitWarning

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (compare, fit, predict):
    app.command(no_args_is_help=True)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        console.say(f"pplbayes {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Bayesian classifiers whose class-conditional models are PyMC models."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: 0 on success, 1 on an error, 2 on wrong usage and 130 on Ctrl-C."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # the commands print the findings themselves
        warnings.showwarning = lambda message, *_, **__: console.warn(str(message))
        try:
            app(arguments, prog_name="pplbayes")
        except SystemExit as stop:
            if stop.code == 130:
                console.note("Interrupted.")
            raise
        except Exception as error:
            if os.environ.get("PPLBAYES_TRACEBACK"):
                raise
            console.fail(in_options(explain(error)))
            sys.exit(1)
