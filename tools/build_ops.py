"""Compile mmcv's ops for this environment, or reuse an earlier build. `make ops` runs this."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path

import torch
from torch.utils import cpp_extension

from mmsiou.utils.environment import get_cpu_count

PACKAGE = "onedl-mmcv"
MAX_JOBS = 8  # each compiler process takes about 2 GB


def uses_cuda() -> bool:
    """Return whether mmcv's `setup.py` will compile CUDA kernels on this machine."""
    return torch.cuda.is_available() or os.environ.get("FORCE_CUDA") == "1"


def get_wheel_directory() -> Path:
    """Return the cache directory for the current mmcv, torch, Python, platform and GPUs."""
    device = "cpu"
    if uses_cuda():
        capabilities = map(torch.cuda.get_device_capability, range(torch.cuda.device_count()))
        device = f"cuda {os.environ.get('TORCH_CUDA_ARCH_LIST') or sorted(set(capabilities))}"
    key = (
        f"{PACKAGE} {metadata.version(PACKAGE)} torch {torch.__version__} "
        f"{sys.implementation.cache_tag} {sysconfig.get_platform()} {device}"
    )
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache_directory / "mmsiou" / "wheels" / "-".join(re.findall(r"[\w.+]+", key))


def check_toolchain(compiler: str) -> None:
    """Exit with the fix if the compiler, Python's headers or the CUDA toolkit is missing."""
    if not shutil.which(shlex.split(compiler)[0]):
        sys.exit(f"mmcv's ops need a C++ compiler, and {compiler!r} is missing: apt install g++")
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        sys.exit("mmcv's ops need Python's headers, and they are missing: apt install python3-dev")
    if uses_cuda() and not cpp_extension.CUDA_HOME:
        sys.exit(
            f"mmcv's CUDA ops need nvcc. Install the CUDA {torch.version.cuda} toolkit, or set "
            "CUDA_HOME to its directory."
        )


def build_wheel(wheel_directory: Path) -> None:
    """Compile mmcv into `wheel_directory`, in which the wheel appears atomically."""
    compiler = os.environ.get("CXX") or "c++"
    check_toolchain(compiler)
    wheel_directory.mkdir(parents=True, exist_ok=True)
    log_path = wheel_directory / "build.log"
    print(f"Compiling mmcv's ops, which takes about ten CPU-minutes. The log is {log_path}.")
    with tempfile.TemporaryDirectory(dir=wheel_directory) as build_directory:
        # torch's headers need C++20. mmcv's setup.py passes -std=c++17 and ignores CXXFLAGS.
        wrapper_path = Path(build_directory, "c++")
        wrapper_path.write_text(f'#!/bin/sh\nexec {compiler} "$@" -std=c++20 -g0\n')
        wrapper_path.chmod(0o755)
        environment = {
            "MAX_JOBS": str(min(get_cpu_count(), MAX_JOBS)),
            "NVCC_APPEND_FLAGS": "-std=c++20",
            **os.environ,
            "CXX": str(wrapper_path),
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        }
        # An isolated build cannot import torch, and then omits the ops.
        options = "--verbose", "--no-deps", "--no-build-isolation", "--no-cache-dir"
        sources = "--no-binary", PACKAGE, f"{PACKAGE}=={metadata.version(PACKAGE)}"
        command = [sys.executable, "-m", "pip", "wheel", *options, "-w", build_directory, *sources]
        with log_path.open("w") as log:
            status = subprocess.call(command, env=environment, stdout=log, stderr=log)
        if status:
            log_tail = "\n".join(log_path.read_text(errors="replace").splitlines()[-20:])
            sys.exit(f"{log_tail}\n\nCompiling mmcv's ops failed. The full log is {log_path}.")
        (wheel_path,) = Path(build_directory).glob("*.whl")
        wheel_path.replace(wheel_directory / wheel_path.name)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    wheel_directory = get_wheel_directory()
    if any(wheel_directory.glob("*.whl")):
        print(f"Reusing the build in {wheel_directory}.")
    else:
        build_wheel(wheel_directory)
    # Installed by name, so that `uv sync` keeps it: uv replaces a package installed from a path.
    options = "--quiet", "--force-reinstall", "--no-deps", "--no-compile", "--no-index"
    command = [sys.executable, "-m", "pip", "--isolated", "install", *options]
    sys.exit(subprocess.call([*command, "--find-links", str(wheel_directory), PACKAGE]))


if __name__ == "__main__":
    main()
