"""Runs one config with one seed in a subprocess, and caches its metrics on disk.

The stack is imported late, so that the subprocess can first redirect its output to the log.
"""

import hashlib
import json
import multiprocessing
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, NamedTuple

from ..errors import InputError
from ..utils.locking import lock_directory
from ..utils.stack import import_stack
from ..utils.versioned_json import read_versioned_json, write_versioned_json

if TYPE_CHECKING:
    from mmengine import Config

FORMAT_VERSION = 1
RECORD_NAME, LOG_NAME = "trial.json", "trial.log"
LOCK_NAME = ".trial.lock"
_NO_VALIDATION = dict(val_cfg=None, val_dataloader=None, val_evaluator=None)

type TrialFunction = Callable[[Trial], dict[str, float]]


class _Record(NamedTuple):
    """The keys of a trial's JSON file."""

    settings: str  # the hash of the config
    metrics: dict[str, float] | None  # None until the trial completes
    data: dict[str, str]  # the hashes of the 'train' and 'test' data, which 0.3.0 did not record


@dataclass(frozen=True)
class Trial:
    """One training and test run.

    Attributes:
        config: A config file, or the name of a built-in config.
        options: Config overrides by dotted key, including the seed.
        amp: Whether to train with mixed precision.
        directory: The run's `work_dir`, which also holds its record and its log.
    """

    config: str
    options: dict
    amp: bool
    directory: Path

    def load_config(self) -> "Config":
        """Return a new copy of the trial's config, with validation disabled."""
        from ..utils.config import load_config

        return load_config(self.config, self.options | _NO_VALIDATION, str(self.directory))

    def read_metrics(self, cache: dict[str, str] | None = None) -> dict[str, float] | None:
        """Return the recorded test metrics, or None if the trial is incomplete or must be retested.

        Args:
            cache: Hashes of data, to share between the trials of one experiment.

        Raises:
            InputError: The directory has metrics or checkpoints from other settings or from other
                training data, or the data is missing.
        """
        record = self._read_record()
        if record is None or (record.metrics is None and not any(self.directory.glob("*.pth"))):
            return None
        if record.settings != self._compute_fingerprint():
            raise InputError(
                f"{self.directory} contains a run with other settings. Choose another --work-dir."
            )
        data = self._compute_data_fingerprints(cache) if record.data else {}
        if data.get("train") != record.data.get("train"):
            raise InputError(
                f"The training images or labels have changed since the run in {self.directory}. "
                "Choose another --work-dir, or remove that directory."
            )
        return record.metrics if data == record.data else None

    def run(self, train_and_test: TrialFunction) -> dict[str, float]:
        """Call `train_and_test(self)` in a subprocess, and record and return its metrics.

        Args:
            train_and_test: A module-level function, since the subprocess imports it by name.

        Raises:
            InputError: The function raised or the subprocess died, in which case the message
                names the log, or another process is running the trial.
        """
        with lock_directory(self.directory, LOCK_NAME):
            if (metrics := self.read_metrics()) is not None:  # another process has completed it
                return metrics
            previous_record = self._read_record()
            self._write_record(None, previous_record.data if previous_record else {})
            process = multiprocessing.get_context("spawn").Process(
                target=self._run_in_subprocess, args=(train_and_test,)
            )
            process.start()
            try:
                process.join()
            finally:
                process.terminate()
            record = self._read_record()
        if record is None or record.metrics is None:
            raise InputError(self._describe_failure(process.exitcode))
        return record.metrics

    def _run_in_subprocess(self, train_and_test: TrialFunction) -> None:
        with (self.directory / LOG_NAME).open("a") as log_file:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(log_file.fileno(), stream.fileno())
        Thread(target=_exit_with_parent, daemon=True).start()
        try:
            import_stack()
            self._write_record(None, data := self._compute_data_fingerprints())
            self._write_record(train_and_test(self), data)
        except InputError as error:
            sys.exit(str(error))

    def _describe_failure(self, exit_code: int | None) -> str:
        log_path = self.directory / LOG_NAME
        text = log_path.read_text(errors="replace").strip() if log_path.exists() else ""
        # Python exits with 1 after an exception, whose message is then the log's last line.
        cause = text.splitlines()[-1] if text and exit_code == 1 else f"exit code {exit_code}"
        return f"{cause} (see {log_path})"

    def _compute_fingerprint(self) -> str:
        """Hash the settings. Records store this value, so a change invalidates existing runs."""
        settings = self.load_config().to_dict() | dict(work_dir=None, amp=self.amp)
        return hashlib.sha256(
            json.dumps(settings, sort_keys=True, default=repr).encode()
        ).hexdigest()

    def _compute_data_fingerprints(self, cache: dict[str, str] | None = None) -> dict[str, str]:
        from .data_fingerprints import compute_data_fingerprint

        cfg, cache = self.load_config(), {} if cache is None else cache
        return {name: compute_data_fingerprint(cfg, name, cache) for name in ("train", "test")}

    def _read_record(self) -> _Record | None:
        return read_versioned_json(
            self.directory / RECORD_NAME,
            FORMAT_VERSION,
            lambda fields: _Record(
                fields["settings"], fields["metrics"], {**fields.get("data", {})}
            ),
            "Remove its directory.",
        )

    def _write_record(self, metrics: dict[str, float] | None, data: dict[str, str]) -> None:
        record = _Record(self._compute_fingerprint(), metrics, data)
        write_versioned_json(self.directory / RECORD_NAME, FORMAT_VERSION, record._asdict())


def _exit_with_parent() -> None:
    """Exit when the parent dies, so that no orphan shares its directory with a later run."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
