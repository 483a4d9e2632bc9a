"""The pixel options that `prepare` and `predict` share."""

from argparse import ArgumentParser


def add_band_options(parser: ArgumentParser, default: str = "") -> None:
    """Add `--bands`, `--range` and `--normalization`. `default` prefixes their help's defaults."""
    parser.add_argument(
        "--bands",
        type=int,
        nargs="+",
        metavar="N",
        help=f"one band, or red, green and blue, numbered from 1 (default: {default}from the file)",
    )
    parser.add_argument(
        "--range",
        type=float,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help=f"the values that map to 0 and 255 (default: {default}computed for each scene of "
        "over 8 bits)",
    )
    parser.add_argument(
        "--normalization",
        choices=["robust", "percentile"],
        help=f"how that range is computed (default: {default}robust)",
    )
