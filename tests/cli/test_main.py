"""The entry point and the shared options. No test here runs a model."""

import logging
import re
import subprocess
import sys
import warnings
from argparse import Namespace
from pathlib import Path

import pytest

from mmsiou.cli import build_parser, doctor, main
from mmsiou.cli.run_options import parse_cfg_options
from mmsiou.errors import InputError

REPOSITORY = Path(__file__).parents[2]
COMMANDS = [
    "demo", "prepare", "train", "test", "predict", "reproduce", "explain", "calibrate", "tune-nms",
    "merge", "eval", "check", "doctor",
]  # fmt: skip


def test_help_imports_no_torch():
    command = sys.executable, "-X", "importtime", REPOSITORY / "tools/train.py", "--help"
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "--cfg-options" in process.stdout
    imported_modules = set(re.findall(r"\| +(\S+)\n", process.stderr))
    assert "mmsiou.cli" in imported_modules
    assert imported_modules.isdisjoint({"torch", "mmengine", "numpy"})


def test_cfg_options_keep_the_spaces_inside_a_value():
    options = ["root=/My  Data (1)", "classes=[ small car, bus ]", "scale=(1, 2)", "lam= 0.5"]
    expected = dict(root="/My  Data (1)", classes=["small car", "bus"], scale=(1, 2), lam=0.5)
    assert parse_cfg_options(Namespace(cfg_options=options)) == expected


@pytest.mark.parametrize(
    ("error", "expected_status"), [(None, 0), (InputError("invalid"), 1), (KeyboardInterrupt, 130)]
)
def test_global_settings_change_only_during_a_command(monkeypatch, error, expected_status):
    def run_command(args):
        assert not logging.raiseExceptions
        warnings.warn("The `clip` function does nothing", stacklevel=1)
        if error:
            raise error
        return 0

    monkeypatch.setattr(doctor, "run_command", run_command)
    monkeypatch.setattr(logging, "raiseExceptions", True)
    warnings.resetwarnings()  # pytest restores the filters after each test
    warnings.simplefilter("error")
    expected_filters = list(warnings.filters)
    assert main(["doctor"]) == expected_status
    assert logging.raiseExceptions
    assert warnings.filters == expected_filters


def test_help_lists_every_command():
    assert re.findall(r"^    (\w\S*)", build_parser().format_help(), re.MULTILINE) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_documents_every_option(capsys, command):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    usage = capsys.readouterr().out.partition("\n\n")[0]
    reference = (REPOSITORY / "docs/cli.md").read_text(encoding="utf-8")
    syntax = re.search(rf"```text\n(mmsiou {command}\b.*?)```", reference, re.DOTALL)[1]
    documented_options = set(re.findall(r"--[\w-]+", syntax))
    assert documented_options == set(re.findall(r"--[\w-]+", usage)) - {"--local_rank"}
