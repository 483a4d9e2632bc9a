"""Check the GPU path against oracles and MMRotate, then time it. `make gpu-check` runs this.

Each part runs in its own process with a timeout, and writes its log as it goes. With
`--device cpu` the same parts run on a tiny model, as a rehearsal.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from mmsiou.utils.environment import get_cpu_count

TOOLS_DIRECTORY = Path(__file__).resolve().parent
# Each part's function in the package `gpu_checks`.
CONCURRENT_PARTS = {
    "kernels": "kernels.check_kernels",
    "parity": "parity.check_parity",
    "retinanet-h": "training.check_retinanet",
    "fr-o": "training.check_faster_rcnn",
    "embedding": "training.check_embedding_head",
    "iou-loss": "training.check_iou_loss",
    "atss": "training.check_atss",
}
TIMED_PARTS = {
    "time-kernels": "timing.time_kernels",
    "time-steps": "timing.time_steps",
    "time-inference": "timing.time_inference",
    "profile": "timing.profile_step",
}
PARTS = CONCURRENT_PARTS | TIMED_PARTS
TIMEOUT_SECONDS = 240
CORES_PER_PART = 2


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("hrsc", type=Path, help="HRSC2016's directory, with 16 or more images in each split")
    add("--device", choices=["cpu", "cuda"], default="cuda")
    add("--weights", default="timm/resnet50.tv_in1k", help="ResNet-50 (default: %(default)s)")
    add("--only", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART")
    add("--out", type=Path, default=Path("work_dirs/gpu-check"), help="default: %(default)s")
    add("--timeout", type=float, default=TIMEOUT_SECONDS, help="seconds for each part")
    add("--part", choices=PARTS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not (args.hrsc / "FullDataSet").is_dir():
        parser.error(f"{args.hrsc} has no FullDataSet. Pass HRSC2016: make gpu-check HRSC=DIR")
    return args


def run_part(args: argparse.Namespace) -> None:
    """Run `args.part` in this process."""
    from mmsiou.utils.stack import import_stack

    import_stack()
    warnings.filterwarnings("ignore", category=UserWarning, module=r"mm(engine|rotate)\.")
    sys.path.append(str(TOOLS_DIRECTORY.parent / "tests"))  # for the oracles
    module_name, function_name = PARTS[args.part].split(".")
    setup = import_module("gpu_checks.setup").Setup(args.device, args.hrsc, args.weights)
    getattr(import_module(f"gpu_checks.{module_name}"), function_name)(setup)


def supervise_part(name: str, args: argparse.Namespace) -> bool:
    """Run a part in a child process, append its log to the report, and return whether it passed."""
    command = [sys.executable, "-u", __file__, *sys.argv[1:], "--part", name]
    environment = os.environ | ({"CUDA_VISIBLE_DEVICES": ""} if args.device == "cpu" else {})
    log_path, start_time = args.out / f"{name}.log", time.monotonic()
    with log_path.open("w") as log:
        process = subprocess.Popen(
            command, env=environment, stdout=log, stderr=log, process_group=0
        )
        try:
            result = "FAILED" if process.wait(args.timeout) else "passed"
        except subprocess.TimeoutExpired:
            result = "TIMED OUT"
            os.killpg(process.pid, signal.SIGKILL)  # with its data loader's workers
            process.wait()
    heading = f"{name}: {result} in {time.monotonic() - start_time:.0f} s"
    with (args.out / "report.md").open("a") as report:
        report.write(f"## {heading}\n\n{log_path.read_text(errors='replace')}\n")
    print(heading, flush=True)
    return result == "passed"


def describe_hardware(device: str) -> str:
    """Return the report's title. Exits if `device` is 'cuda' and torch sees no GPU."""
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch sees no GPU. For a rehearsal, run: make gpu-check DEVICE=cpu")
    name = torch.cuda.get_device_name() if device == "cuda" else "Rehearsal on a CPU"
    return f"{name}, {get_cpu_count()} cores, torch {torch.__version__}"


def main() -> int:
    args = parse_arguments()
    if args.part:
        run_part(args)
        return 0
    print(title := describe_hardware(args.device), flush=True)
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "report.md").write_text(f"# {title}\n\n")
    with ThreadPoolExecutor(max(get_cpu_count() // CORES_PER_PART, 1)) as pool:
        names = [name for name in CONCURRENT_PARTS if name in args.only]
        results = list(pool.map(lambda name: supervise_part(name, args), names))
    results += [supervise_part(name, args) for name in TIMED_PARTS if name in args.only]
    print(f"{sum(results)} of {len(results)} parts passed. Report: {args.out / 'report.md'}")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
