"""Whole epochs and tests through `tools/train.py` and `tools/test.py`, ours and MMRotate's."""

import os
import tempfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import mmrotate
from mmengine import Config

from mmsiou.engine.checkpoints import find_last_checkpoint
from mmsiou.utils.config import load_config

from .timing import print_comparison, print_header, run_mmsiou, run_python
from .upstream import make_upstream_config

OUR_TOOLS, UPSTREAM_TOOLS = Path(__file__).parents[1], Path(mmrotate.__file__).parent / ".mim/tools"
IMAGES_ON_A_CPU = {"hrsc": 8, "dota": 2}


def _time_epochs(tool: Path, cfg: Config, directory: Path, *arguments: object) -> list[float]:
    """The time of each epoch of one run."""
    directory.mkdir()
    cfg.custom_imports = dict(imports=["benchmarks.epoch_clock"])
    cfg.custom_hooks = [dict(type="EpochClock", path=str(directory / "seconds"))]
    cfg.dump(directory / "config.py")
    run_python(tool, directory / "config.py", *arguments, "--work-dir", directory)
    return list(map(float, (directory / "seconds").read_text().split()))


def _time_test(cfg: Config, checkpoint: str | None, directory: Path) -> dict[str, float]:
    upstream_cfg = make_upstream_config(cfg, keep_assigner=True)
    return dict(
        peer=_time_epochs(
            UPSTREAM_TOOLS / "test.py", upstream_cfg, directory / "upstream-test", checkpoint
        )[0],
        ours=_time_epochs(
            OUR_TOOLS / "test.py",
            cfg,
            directory / "our-test",
            checkpoint,
            "--allow-training-scenes",
        )[0],
    )


def _make_config(name: str, data: str, root: Path, on_gpu: bool) -> Config:
    """Both sides get our loaders' settings. The few DOTA tiles are repeated to fill an epoch."""
    cfg = load_config(name, {"data_root": str(root), "train_cfg.max_epochs": 6 if on_gpu else 2})
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    cfg.test_evaluator = dict(type="mmsiou.RotatedAP")
    cfg.test_dataloader.dataset.split = "val" if data == "dota" else "test"
    for loader in (cfg.train_dataloader, cfg.test_dataloader):
        if not on_gpu:
            loader.dataset.indices = IMAGES_ON_A_CPU[data] * (
                1 + loader.dataset.get("test_mode", 0)
            )
        elif data == "dota":
            loader.dataset = dict(type="RepeatDataset", times=60, dataset=loader.dataset)
    return cfg


def run_benchmark(device: str, data: Path, trained: Sequence[Path]) -> None:
    """Print the times of epochs and tests, also for the work directories in `trained`."""
    on_gpu, original_environment = device == "cuda", dict(os.environ)
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, (OUR_TOOLS, OUR_TOOLS.parent)))
    os.environ.update({} if on_gpu else {"CUDA_VISIBLE_DEVICES": ""})
    goal, amp = ("2×", ["--amp"]) if on_gpu else ("1×", [])
    print_header("Config", "Work", "MMRotate, s", "Ours, s", "Speed-up", "Goal")
    with tempfile.TemporaryDirectory() as temporary_directory:
        roots = {"hrsc": data / "hrsc", "dota": Path(temporary_directory, "tiles")}
        for split in ("train", "val"):
            run_mmsiou("prepare", data / "dota" / split, roots["dota"] / split)
        for detector, dataset_name in product(("retinanet-h", "fr-o"), roots):
            name = f"{detector}_r50_siou-sc_{dataset_name}"
            cfg = _make_config(name, dataset_name, roots[dataset_name], on_gpu)
            with tempfile.TemporaryDirectory() as work:
                peer_result = _time_epochs(
                    UPSTREAM_TOOLS / "train.py",
                    make_upstream_config(cfg),
                    Path(work, "upstream"),
                    *amp,
                )
                ours = _time_epochs(OUR_TOOLS / "train.py", cfg, Path(work, "ours"))
                print_comparison(name, "First epoch", peer=peer_result[0], ours=ours[0])
                print_comparison(name, "Last epoch", peer=peer_result[-1], ours=ours[-1], goal=goal)
                times = _time_test(cfg, find_last_checkpoint(Path(work, "ours")), Path(work))
                print_comparison(name, "Test", **times, goal=goal)
    for work_dir in trained:
        path = next(work_dir.glob("*.py"))
        with tempfile.TemporaryDirectory() as work:
            times = _time_test(load_config(str(path)), find_last_checkpoint(work_dir), Path(work))
        print_comparison(path.stem, "Test, trained", **times, goal=goal)
    os.environ.clear()
    os.environ.update(original_environment)
