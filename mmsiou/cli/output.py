"""Output that several subcommands share."""

import sys


def print_error(message: str) -> None:
    """Print a message on stderr, prefixed with the program's name."""
    print(f"mmsiou: {message}", file=sys.stderr)
