import warnings

import pytest
import torch
from mmdet.models.task_modules import DeltaXYWHBBoxCoder

from mmsiou.models.task_modules.coders import use_device_constants

CPU = torch.device("cpu")
PRIORS, GT_BBOXES = torch.tensor([[0.0, 0, 10, 10]]), torch.tensor([[1.0, 2, 11, 12]])


def test_encoding_uses_the_constants_and_emits_no_warning():
    coder = DeltaXYWHBBoxCoder(target_means=(0, 0, 1, 0), target_stds=(0.1, 0.1, 0.2, 0.2))
    with warnings.catch_warnings(action="error"), use_device_constants(coder, CPU) as device_coder:
        deltas = device_coder.encode(PRIORS, GT_BBOXES)
    assert deltas[0].tolist() == pytest.approx([1, 2, -5, 0])
    assert isinstance(device_coder.stds, torch.Tensor)
    assert coder.stds == (0.1, 0.1, 0.2, 0.2)


def test_the_warning_filters_are_restored_after_an_error():
    expected = list(warnings.filters)
    with pytest.raises(KeyError), use_device_constants(DeltaXYWHBBoxCoder(), CPU):
        raise KeyError
    assert warnings.filters == expected


def test_an_unrelated_warning_is_not_repeated_on_every_step():
    with warnings.catch_warnings(record=True, action="default") as records:
        for _ in range(3):
            with use_device_constants(DeltaXYWHBBoxCoder(), CPU) as coder:
                coder.encode(PRIORS, GT_BBOXES)
            warnings.warn("unrelated", stacklevel=1)
    assert [str(record.message) for record in records] == ["unrelated"]
