"""Train a small detector on generated harbors, score it and draw its detections."""

from argparse import ArgumentParser, Namespace

from .. import apis
from .run_options import add_cfg_options, parse_cfg_options
from .tune_nms import print_nms_comparison


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `mmsiou demo`."""
    parser.add_argument(
        "--crowds",
        action="store_true",
        help="compare FeatureNMS with other NMS methods on overlapping aircraft",
    )
    parser.add_argument("--work-dir", help="default: work_dirs/demo, or work_dirs/demo-crowds")
    parser.add_argument(
        "--overwrite", action="store_true", help="delete checkpoints that are not the demo's"
    )
    add_cfg_options(parser)


def run_command(args: Namespace) -> int:
    """Print the result of `apis.run_demo`, and return the exit status."""
    if args.crowds:
        print("Training RetinaNet-H with embeddings on generated crowds.", flush=True)
    else:
        print("Training RetinaNet-H with constrained-SIoU on generated harbors.", flush=True)
    options = parse_cfg_options(args)
    result = apis.run_demo(
        crowds=args.crowds, work_dir=args.work_dir, options=options, overwrite=args.overwrite
    )
    if result.nms_comparison:
        print_nms_comparison(result.nms_comparison)
    else:
        metrics = {name.partition("/")[2]: value for name, value in result.metrics.items()}
        ap50, ap75 = metrics["AP50_voc07"], metrics["AP75_voc07"]
        print(f"On unseen scenes: AP50 {ap50:.3f}, AP75 {ap75:.3f} (VOC07 rule)")
    print(f"Image, with labels in white and detections in orange: {result.image_path}")
    return 0
