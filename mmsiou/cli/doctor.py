"""Check the installation, and print the fix for each failure."""

from argparse import ArgumentParser, Namespace

from .. import apis


def add_arguments(parser: ArgumentParser) -> None:
    """Add nothing: `mmsiou doctor` has no arguments."""


def run_command(args: Namespace) -> int:
    """Print the results of `apis.diagnose`, and return 1 if a check fails."""
    from rich.console import Console
    from rich.text import Text

    console, exit_status = Console(soft_wrap=True), 0
    for component, detail, fix in apis.diagnose():
        styled_status = ("FAIL", "bold red") if fix else ("ok  ", "green")
        console.print(Text.assemble(styled_status, f"  {component:<13}{detail}"))
        if fix:
            console.print(Text(f"{'Fix:':>18} {fix}", "yellow"))
            exit_status = 1
    return exit_status
