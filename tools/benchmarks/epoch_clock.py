"""A hook that notes how long each epoch takes, loading included, under any runner."""

import time
from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from mmengine.registry import HOOKS


@HOOKS.register_module()
class EpochClock(Hook):
    priority = "VERY_HIGH"

    def __init__(self, path: str) -> None:
        self.path = Path(path)

    def _before_epoch(self, runner: Any, mode: str = "train") -> None:
        self.start = time.perf_counter()

    def _after_epoch(self, runner: Any, mode: str = "train") -> None:
        with self.path.open("a") as file:
            print(time.perf_counter() - self.start, file=file)
