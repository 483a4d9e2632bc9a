import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
import samples
import torch

from mmsiou import ops
from mmsiou.errors import InputError
from mmsiou.ops.backends import numba_assignment


def assign_random_boxes(gt_count, priors):
    boxes, labels = (
        torch.from_numpy(samples.generate_rboxes(0, gt_count, 1024)),
        torch.arange(gt_count),
    )
    return ops.assign(boxes, labels, priors, ops.Metric(), ops.Rules(0.5, 0.4))


def run_python(*arguments, **environment):
    inherited_environment = {
        name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"
    }
    return subprocess.check_output(
        [sys.executable, *arguments], env=inherited_environment | environment, text=True
    )


def test_numba_does_not_recompile_for_new_box_counts():
    assign_random_boxes(2, torch.ones(2, 4))
    signature_count = len(numba_assignment.fill_assignment.signatures)
    for gt_count, prior_count in [(0, 1), (1, 1), (7, 1000)]:
        assign_random_boxes(gt_count, torch.ones(prior_count, 4))
    assert len(numba_assignment.fill_assignment.signatures) == signature_count


def test_new_process_loads_cached_kernel_without_importing_mmengine():
    assign_random_boxes(2, torch.ones(2, 4))
    code = """
import sys, torch
from mmsiou import ops
from mmsiou.ops.backends.numba_assignment import fill_assignment
ops.assign(torch.ones(3, 5), torch.arange(3), torch.ones(9, 4), ops.Metric(), ops.Rules(0.6, 0.1))
stats = fill_assignment.stats
print(len(stats.cache_hits), len(stats.cache_misses), "mmengine" in sys.modules)
"""
    assert run_python("-c", code).split() == ["1", "0", "False"]


def test_assignment_memory_is_independent_of_gt_count():
    anchors = torch.from_numpy(samples.generate_hboxes(0, 196_416, field=1024))
    anchors = anchors[(anchors[:, 1] // 32 * 4096 + anchors[:, 0]).argsort()]
    assign_random_boxes(1, anchors)
    tracemalloc.start()
    assign_random_boxes(2000, anchors)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 3 * 2**20 < peak_bytes < 16 * 2**20


@pytest.mark.parametrize("capability", ["80", "90"])
def test_gpu_kernels_compile_once_for_all_counts(capability, tmp_path):
    pytest.importorskip("triton")
    script = Path(__file__).with_name("compile_for_gpu.py")
    report = json.loads(run_python(script, capability, TRITON_CACHE_DIR=str(tmp_path)))
    assert len(report["kernel_names"]) == 10
    assert report["final_count"] == report["initial_count"]
    assert report["final_count"] == len(list(tmp_path.rglob("*.cubin")))


def test_compiled_backend_rejects_input_that_requires_gradient():
    with pytest.raises(InputError, match="no gradients"):
        ops.siou(torch.ones(1, 5, requires_grad=True), torch.ones(1, 4), backend="numba")
