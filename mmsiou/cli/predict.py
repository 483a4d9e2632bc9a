"""Detect objects in images of any size, and write them as GeoJSON, GeoPackage, CSV or text."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from .. import apis
from ..errors import InputError
from .band_options import add_band_options
from .output import print_error
from .run_options import add_cfg_options, parse_cfg_options

if TYPE_CHECKING:
    from ..inference import Prediction

_CONFIG_SUFFIXES = ".py", ".json", ".yaml", ".yml"
_CHECKPOINT_SUFFIXES = ".pth", ".pt"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `mmsiou predict`."""
    add = parser.add_argument
    add(
        "model", metavar="[CONFIG] CHECKPOINT", help="the trained weights, after an optional config"
    )
    add("images", nargs="+", help="GeoTIFF, PNG or JPEG files, or directories of them")
    add(
        "--out",
        type=Path,
        required=True,
        help="a .geojson, .gpkg, .csv or .txt file, or a directory for DOTA's Task files",
    )
    add("--overwrite", action="store_true", help="replace existing results")
    add("--show", action="store_true", help="also write a preview of each image, next to --out")
    add("--score-thr", type=float, help="the score threshold (default: the config's)")
    add("--scales", type=float, nargs="+", help="such as 0.5 1 (default: as in training)")
    add("--resolution", type=float, metavar="METERS", help="the ground size of a model input pixel")
    add("--overlap", type=int, help="of the windows, in pixels (default: as in training)")
    add_band_options(parser, "as in training, or else ")
    add("--batch-size", type=int, help="default: 8 on a GPU, 2 on a CPU")
    add("--device", help="such as cpu or cuda:1 (default: a GPU, if there is one)")
    add_cfg_options(parser)


def run_command(args: Namespace) -> int:
    """Print the results of `apis.predict`, and return 1 if an image fails."""
    config, checkpoint, images = _split_paths([args.model, *args.images])
    predictions, failures = apis.predict(
        config,
        checkpoint,
        images,
        args.out,
        overwrite=args.overwrite,
        show=args.show,
        options=parse_cfg_options(args),
        on_prediction=_print_prediction,
        on_failure=print_error,
        score_thr=args.score_thr,
        scales=args.scales,
        resolution=args.resolution,
        overlap=args.overlap,
        bands=args.bands,
        value_range=args.range,
        normalization=args.normalization,
        batch_size=args.batch_size,
        device=args.device,
    )
    if predictions:
        suffix = f", without {len(failures)} of the images" if failures else ""
        print(f"Wrote {args.out}{suffix}")
    return 1 if failures else 0


def _split_paths(paths: list[str]) -> tuple[str | None, str, list[str]]:
    """Return the config or None, the checkpoint and the images."""
    first = Path(paths[0])
    is_config = first.suffix in _CONFIG_SUFFIXES or not (
        first.is_file() or first.suffix in _CHECKPOINT_SUFFIXES or "://" in paths[0]
    )
    if not is_config:
        return None, paths[0], paths[1:]
    if len(paths) < 3:
        raise InputError(
            f"{first} is not a checkpoint file. Pass CHECKPOINT IMAGE, or CONFIG CHECKPOINT IMAGE."
        )
    return paths[0], paths[1], paths[2:]


def _print_prediction(prediction: "Prediction") -> None:
    units = "" if prediction.georeference else "; no georeference, so in pixels"
    details = f"{prediction.summary}{units}"
    print(f"{prediction.source}: {len(prediction):,} detections ({details})", flush=True)
