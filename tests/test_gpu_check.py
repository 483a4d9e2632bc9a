"""A short rehearsal of `make gpu-check` on the CPU."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "tools/gpu_check.py"


def rehearse(hrsc_directory, output_directory, *options):
    command = sys.executable, SCRIPT, hrsc_directory, "--device", "cpu", "--out", output_directory
    status = subprocess.run([*command, *options], capture_output=True).returncode
    return status, (output_directory / "report.md").read_text()


def test_the_rehearsal_passes(real_data, compiled_ops, tmp_path):
    parts = "kernels", "parity", "embedding", "time-inference"
    status, report = rehearse(real_data / "hrsc", tmp_path, "--only", *parts)
    assert status == 0, report
    assert [name for name in parts if f"## {name}: passed" not in report] == []


def test_later_parts_run_after_a_failure_or_a_timeout(tmp_path):
    (tmp_path / "FullDataSet").mkdir()
    status, report = rehearse(tmp_path, tmp_path, "--only", "parity", "profile")
    assert status == 1
    assert "## parity: FAILED" in report
    assert "## profile: passed" in report
    status, report = rehearse(tmp_path, tmp_path, "--only", "parity", "profile", "--timeout", "0")
    assert status == 1
    assert report.count("TIMED OUT") == 2
