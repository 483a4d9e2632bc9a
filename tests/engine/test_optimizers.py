from copy import deepcopy

import mmengine.optim
import pytest
import torch

from mmsiou.engine.optimizers import OptimWrapper


@pytest.mark.parametrize(
    ("optimizer_class", "options"),
    [(torch.optim.SGD, dict(momentum=0.9)), (torch.optim.AdamW, dict(betas=(0.9, 0.99)))],
)
def test_state_is_interchangeable_with_the_upstream_wrapper(optimizer_class, options):
    torch.manual_seed(0)
    initial_model, images = torch.nn.Conv2d(4, 6, 3), torch.randn(2, 4, 8, 8)

    def train_steps(*wrapper_classes):
        """Take one step with each wrapper, resumed from the previous one, and return the weight."""
        model, state = deepcopy(initial_model), None
        for wrapper_class in wrapper_classes:
            is_fused = wrapper_class is OptimWrapper
            model.to(memory_format=torch.channels_last if is_fused else torch.contiguous_format)
            optimizer = optimizer_class(model.parameters(), 0.1, **options)
            wrapper = wrapper_class(optimizer, clip_grad=dict(max_norm=0.5))
            if state:
                wrapper.load_state_dict(state)
            wrapper.update_params(model(images).square().mean())
            assert bool(wrapper.param_groups[0].get("fused")) == is_fused
            state = wrapper.state_dict()
        return model.weight

    upstream = mmengine.optim.OptimWrapper
    expected = train_steps(upstream, upstream, upstream)
    torch.testing.assert_close(train_steps(upstream, OptimWrapper, upstream), expected)


@pytest.mark.parametrize("dampening", [0, 0.5])
def test_a_parameter_can_be_unfrozen_under_sgd(dampening):
    def train_steps(wrapper_class):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Linear(3, 1))
        wrapper = wrapper_class(torch.optim.SGD(model.parameters(), 0.1, 0.9, dampening, 0.01))
        for step in range(4):
            model[0].requires_grad_(step >= 2)
            wrapper.update_params(model(torch.randn(5, 3)).square().mean())
        return model.state_dict()

    torch.testing.assert_close(train_steps(OptimWrapper), train_steps(mmengine.optim.OptimWrapper))
