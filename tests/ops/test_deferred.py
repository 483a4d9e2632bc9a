import pytest
import torch

from mmsiou import ops
from mmsiou.errors import InputError
from mmsiou.ops.deferred import raise_deferred_errors

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SETTINGS = ops.Metric(), ops.Rules(0.5, 0.4)


@pytest.mark.parametrize("function_name", ["assign", "siou"])
def test_rotated_priors_raise_without_synchronization(function_name):
    boxes = torch.tensor([[50, 50, 80, 20, 0.5]], device=DEVICE)
    options = dict(wait=False, backend="triton")
    with pytest.raises(InputError, match=r"candidates\[0\] .* is rotated"):
        if function_name == "assign":
            ops.assign(boxes, boxes[:, 0].long(), boxes, *SETTINGS, **options)
        else:
            ops.siou(boxes, boxes, **options)
        raise_deferred_errors(wait=True)
