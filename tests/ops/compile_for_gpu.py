"""Compiles the Triton kernels for a compute capability (argv[1]) on a machine without a GPU.

Prints, as JSON, the number of compiled variants after the first calls and after calls with other
box counts, and the names of the kernels.
"""

import json
import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from mmsiou.ops import Metric, Rules
from mmsiou.ops.backends import triton_kernels

target = GPUTarget("cuda", int(sys.argv[1]), 32)
triton.runtime.driver.set_active(
    SimpleNamespace(
        get_current_target=lambda: target,
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
    )
)
compiled_kernels = {}


def create_compile_only_launcher(program, grid):
    def launch(*args, **kwargs):
        kernel = program.warmup(*args, grid=grid, **kwargs)
        compiled_kernels[kernel.hash] = kernel

    return launch


JITFunction.__getitem__ = create_compile_only_launcher


def call_all_kernels(gt_count, prior_count):
    out, labels = torch.zeros(gt_count, prior_count), torch.zeros(gt_count, dtype=torch.long)
    for box_dim, prior_dim, metric, gt_max_assign_all in [
        (5, 5, Metric(), True),
        (8, 4, Metric("ciou", "hard"), False),
    ]:
        boxes = torch.ones(gt_count, box_dim), torch.ones(prior_count, prior_dim)
        rules = Rules(0.5, 0.4, gt_max_assign_all=gt_max_assign_all)
        triton_kernels.assign_priors(*boxes, labels, None, metric.codes, rules)
    for metric in (Metric("skew", None), Metric("giou", None)):
        triton_kernels.fill_scores(out, torch.ones(gt_count, 4), boxes[1], metric.codes)
    triton_kernels.fill_rotated_ious(out, torch.ones(gt_count, 5), torch.ones(prior_count, 5))
    mask = torch.ones(prior_count, dtype=torch.bool)
    for box_dim, codes in ((5, None), (4, Metric().codes)):
        pairs = torch.ones(prior_count, box_dim), torch.ones(prior_count, 5)
        triton_kernels.compute_aligned_overlaps(*pairs, mask, codes)
    order = torch.arange(prior_count)
    for box_dim, embedding_dim in ((4, 0), (5, 32)):
        boxes, embeddings = torch.ones(prior_count, box_dim), torch.ones(prior_count, embedding_dim)
        triton_kernels.run_nms(boxes, order, order.float().sort(), embeddings, (0.1, 0.9, 1.0))


call_all_kernels(5, 1000)
initial_count = len(compiled_kernels)
for counts in [(1, 1), (16, 1024), (2000, 333), (3, 9000)]:
    call_all_kernels(*counts)
kernel_names = sorted({kernel.name for kernel in compiled_kernels.values() if kernel.asm["cubin"]})
print(
    json.dumps(
        dict(
            initial_count=initial_count,
            final_count=len(compiled_kernels),
            kernel_names=kernel_names,
        )
    )
)
