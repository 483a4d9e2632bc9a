"""Times each job beside its peers, on the CPU and on any GPU."""

import argparse
import platform
from pathlib import Path

import torch

from mmsiou.utils.stack import import_stack

JOBS = (
    "assign",
    "nms",
    "featurenms",
    "counts",
    "steps",
    "inference",
    "runs",
    "loading",
    "predict",
    "rasters",
    "eval",
    "merge",
    "prepare",
    "scale",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=JOBS, default=JOBS[:-1], help="default: all but scale"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: each one present")
    parser.add_argument("--dota", type=Path, help="a directory of DOTA labels, to add real tiles")
    parser.add_argument(
        "--data", type=Path, help="real scenes and detections: see docs/benchmarks.md"
    )
    parser.add_argument(
        "--trained",
        type=Path,
        nargs="+",
        default=[],
        help="work directories whose tests `runs` also times",
    )
    args = parser.parse_args()
    present = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    if args.device and args.device not in present:
        parser.error("torch sees no GPU here. Use --device cpu.")
    if args.dota and not any(args.dota.glob("*.txt")):
        parser.error(f"{args.dota} holds no label files. Pass a directory such as train/labelTxt.")
    if args.data and not (args.data / "dota-detections").is_dir():
        parser.error(f"{args.data} has no directory dota-detections.")

    import_stack()
    from benchmarks import (
        assignment,
        embedding_head,
        inference,
        loading,
        merging,
        predicting,
        runs,
        scale,
        scoring,
        suppression,
        tiling,
        training,
    )

    from mmsiou.utils.config import load_config

    on_files = {
        "loading": loading,
        "eval": scoring,
        "merge": merging,
        "prepare": tiling,
        "scale": scale,
    }
    if "counts" in args.only:
        training.benchmark_counts()
    for device in [args.device] if args.device else present:
        cpu = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
        hardware = torch.cuda.get_device_name() if device == "cuda" else cpu
        print(f"\n## {hardware}, torch {torch.__version__}")
        image_size = 1024 if device == "cuda" else 512
        if "assign" in args.only:
            assignment.benchmark_assignment(device, args.dota)
            assignment.benchmark_rotated_iou(device)
        if "nms" in args.only:
            suppression.run_benchmark(device, args.data)
        if "featurenms" in args.only:
            suppression.benchmark_variants(device, args.data)
            embedding_head.run_benchmark(device)
        if "steps" in args.only:
            training.benchmark_steps(device, load_config, image_size)
        if "inference" in args.only:
            inference.run_benchmark(device, load_config, image_size)
        if "runs" in args.only and args.data:
            runs.run_benchmark(device, args.data, args.trained)
        if "predict" in args.only:
            predicting.run_benchmark(device)
        if "rasters" in args.only and device == "cpu":
            predicting.benchmark_rasters()
        for job in on_files if device == "cpu" else ():
            if job in args.only and args.data:
                on_files[job].run_benchmark(args.data)
            elif job in args.only:
                print(f"\nSkipped {job}, which needs --data.")


if __name__ == "__main__":
    main()
