"""Short trainings on real images, through graph compilation, validation and a resume."""

import statistics
import tempfile
import warnings
from typing import Any

import torch
from mmengine.runner import Runner

from mmsiou import get_transform
from mmsiou.apis import training

from .setup import Setup, check_limit


def check_retinanet(setup: Setup) -> None:
    _check_training(setup, "retinanet-h_r50_siou-sc_hrsc")


def check_faster_rcnn(setup: Setup) -> None:
    _check_training(setup, "fr-o_r50_siou-sc_hrsc")


def check_embedding_head(setup: Setup) -> None:
    _check_training(setup, "retinanet-h_r50_siou-sc_featurenms_hrsc")


def check_iou_loss(setup: Setup) -> None:
    _check_training(setup, "retinanet-h_r50_best_hrsc")


def check_atss(setup: Setup) -> None:
    _check_training(setup, "retinanet-h_r50_siou-sc_atss_hrsc")


def _check_training(setup: Setup, config_name: str) -> None:
    warnings.filterwarnings("error", "The Triton kernel")
    print(f"`{config_name}`\n")
    with tempfile.TemporaryDirectory() as work_directory:
        first_run = _train(setup, config_name, work_directory, epoch_count=1)
        resumed_run = _train(setup, config_name, work_directory, epoch_count=2)
    for title, runner in {"First run": first_run, "Resumed run": resumed_run}.items():
        graphs, mean_loss = runner.model.graphs, statistics.mean(_get_losses(runner))
        print(
            f"- {title}: step {runner.iter}, mean loss {mean_loss:.3f}, {len(graphs.shapes)} "
            f"graphs, validation AP50 {_get_validation_ap(runner):.3f}"
        )
        if setup.is_gpu and (graphs.failure or not graphs.shapes):
            raise RuntimeError(f"No CUDA graph was compiled: {graphs.failure}")
    if resumed_run.iter != 2 * first_run.iter or len(_get_losses(resumed_run)) != first_run.iter:
        raise RuntimeError("The second run did not continue from the first run's checkpoint.")
    if setup.is_gpu:
        last_loss = statistics.mean(_get_losses(resumed_run)[-32:])
        first_loss = statistics.mean(_get_losses(first_run)[:8])
        check_limit("Last losses over first losses", last_loss / first_loss, 1)
        check_limit("Host synchronizations in a step", _count_synchronizations(resumed_run), 0)


def _train(setup: Setup, config_name: str, work_directory: str, epoch_count: int) -> Runner:
    image_count, repeat_count = (16, 16) if setup.is_gpu else (2, 1)
    options = {
        "work_dir": work_directory,
        "log_level": "ERROR",
        "randomness.seed": 0,
        "train_cfg.max_epochs": epoch_count,
        "train_cfg.val_interval": 1,
        "train_dataloader.num_workers": 2,
        "train_dataloader.dataset.split": "trainval",
        "train_dataloader.dataset.indices": list(range(image_count)) * repeat_count,
        "val_dataloader.num_workers": 2,
        "val_dataloader.dataset.indices": image_count,
    }
    cfg = setup.load_config(config_name, options)
    # One batch shape, because each takes its own compilation.
    resize = get_transform(cfg.train_dataloader.dataset.pipeline, "RandomChoiceResize")
    resize["scales"] = [(416, 416)]
    cfg.model.data_preprocessor.pad_to_square = True
    return training.train(cfg, resume=epoch_count > 1)


def _get_losses(runner: Runner) -> list[float]:
    return runner.message_hub.get_scalar("train/loss").data[0].tolist()


def _get_validation_ap(runner: Runner) -> float:
    scalars: dict[str, Any] = runner.message_hub.log_scalars
    return next(value.current() for name, value in scalars.items() if "AP50" in name)


def _count_synchronizations(runner: Runner) -> int:
    batch, model = next(iter(runner.train_dataloader)), runner.model.train()
    for _ in range(3):  # fills the caches that validation may have evicted
        model.train_step(batch, runner.optim_wrapper)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        model.train_step(batch, runner.optim_wrapper)
        torch.cuda.set_sync_debug_mode("default")
    synchronizations = [item for item in caught if "called a synchronizing" in str(item.message)]
    for warning in synchronizations:
        print(f"- Synchronization at {warning.filename}:{warning.lineno}")
    return len(synchronizations)
