"""The Triton kernels' self-test, and the fallback to the torch back end."""

import warnings

import pytest
import samples
import torch

from mmsiou import ops
from mmsiou.ops import backends
from mmsiou.ops.aligned import compute_aligned_overlaps

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SETTINGS = ops.Metric(), ops.Rules(0.5, 0.4)
CALLS = {
    "assign_priors": lambda a, b, priors: ops.assign(a, b[:, 0].long(), priors, *SETTINGS).gt_inds,
    "fill_scores": lambda a, b, priors: ops.siou(a, priors),
    "fill_rotated_ious": lambda a, b, priors: ops.rotated_iou(a, b),
    "run_nms": lambda a, b, priors: ops.nms(a, b[:, 0], 0.1),
    "compute_aligned_overlaps": lambda a, b, priors: compute_aligned_overlaps(a, b, a[:, 0] > 0),
}


def call_kernel(kernel_name, device):
    arrays = (
        samples.generate_rboxes(0, 9, 40),
        samples.generate_rboxes(1, 9, 40),
        samples.generate_anchors(64),
    )
    return CALLS[kernel_name](*(torch.tensor(array, device=device) for array in arrays)).cpu()


@pytest.fixture
def use_triton(monkeypatch):
    backends.passes_self_test.cache_clear()
    yield lambda: monkeypatch.setattr(backends, "get_default_name", lambda _: "triton")
    backends.passes_self_test.cache_clear()


@pytest.mark.parametrize("kernel_name", CALLS)
def test_kernel_passes_self_test(kernel_name, use_triton):
    assert backends.passes_self_test(kernel_name, torch.device(DEVICE))


@pytest.mark.parametrize("kernel_name", CALLS)
@pytest.mark.parametrize("failure", ["compilation", "no output"])
def test_failing_kernel_falls_back_to_torch_with_one_warning(
    kernel_name, failure, use_triton, monkeypatch
):
    def launch(*_args, **_kwargs):
        if failure == "compilation":
            raise RuntimeError("no C compiler")

    expected = call_kernel(kernel_name, "cpu")
    use_triton()
    monkeypatch.setattr("triton.runtime.jit.KernelInterface.__getitem__", lambda *_: launch)
    message = "no C compiler" if failure == "compilation" else "expected"
    with pytest.warns(RuntimeWarning, match=f"{kernel_name} failed its self-test.*{message}"):
        torch.testing.assert_close(call_kernel(kernel_name, DEVICE), expected)
    with warnings.catch_warnings(action="error"):
        torch.testing.assert_close(call_kernel(kernel_name, DEVICE), expected)
