"""Identifies the ranks of a distributed run, and shuts it down."""

import gc
import os

import torch
from mmengine.dist import barrier, get_rank, is_distributed

_RANK_VARIABLES = {"pytorch": "RANK", "slurm": "SLURM_PROCID", "mpi": "OMPI_COMM_WORLD_RANK"}


def get_launcher_rank(launcher: str) -> int:
    """Return this process's global rank, even before the runner has created the process group."""
    if is_distributed() or launcher not in _RANK_VARIABLES:
        return get_rank()
    return int(os.environ.get(_RANK_VARIABLES[launcher], 0))


def leave_process_group() -> None:
    """Wait for all ranks, then destroy the process group. Do nothing if there is none.

    A rank that exits while others still communicate with it can abort and fail a finished run.
    """
    if is_distributed():
        barrier()
        torch.distributed.destroy_process_group()
        gc.collect()  # the finished runner references the group, whose threads can abort at exit
