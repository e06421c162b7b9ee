"""The ``graphstats`` command.

Every ``dask`` command imports this module, so a subcommand loads only when it is called.
"""

import atexit
import gc
import keyword
import re
import shlex
from importlib import import_module
from typing import Any

import click

from graphstats_dask import __version__
from graphstats_dask.cli.signals import cleaning_up_when_terminated
from graphstats_dask.errors import InputError

# Each subcommand's line in ``--help``. The module of its name defines ``command``.
COMMANDS = {
    "apply": "Predict the samples of a store with a saved model.",
    "demo": "Run both tests on a simulated cohort.",
    "fit": "Fit one model to a store, and save it.",
    "import": "Read connectivity files into a store.",
    "info": "Describe a store, or verify it.",
    "localize": "Find where the groups in a store differ.",
    "omnibus": "Give one p-value for a kernel test and a localisation.",
    "predict": "Predict a score from the graphs in a store.",
    "report": "Write saved results as one HTML page.",
    "simulate": "Estimate error rates, power and sample size.",
    "test": "Test whether the groups in a store differ.",
}


def command_line(*words: str) -> str:
    """Return a command to show or record, without the credentials that a URL may hold."""
    return shlex.join(["graphstats", *map(without_credentials, words)])


def without_credentials(place: str) -> str:
    """Return a path as it is, and a URL without its user name and password."""
    return re.sub(r"://[^/]*@", "://", place)


def _spare_the_libraries_from_collection() -> None:
    """Have Python look for garbage among old objects only rarely, and not at all when it ends.

    Nearly all of those are the libraries' own, and searching them is a fifth of a short command.
    """
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 500)
    atexit.register(gc.freeze)


class Commands(click.Group):
    """Loads subcommands on demand, and ends a user's mistake with one message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = f"{cmd_name}_" if keyword.iskeyword(cmd_name) else cmd_name
        return import_module(f"{__name__}.{module}").command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows, Click would turn --match "*.csv" into the files of the current folder.
        options["windows_expand_args"] = False
        return super().main(*args, **options)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["command"] = command_line(*args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        from graphstats_dask.cli.terminal import plain_warnings, use_unicode

        use_unicode()
        _spare_the_libraries_from_collection()
        try:
            with cleaning_up_when_terminated(), plain_warnings():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group("graphstats", cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Do groups of brain networks differ, by how much, and where?"""
