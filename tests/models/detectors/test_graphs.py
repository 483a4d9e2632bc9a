"""Compiled training against eager training, with each failure injected through the compiler."""

from functools import cache, partial

import pytest
import torch
from functorch.compile import make_boxed_func
from torch import nn
from torch._dynamo.backends.common import aot_autograd

from mmsiou.models.detectors import graphs


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.Tanh())
        self.head, self.unused = nn.Conv2d(4, 2, 1), nn.Conv2d(1, 1, 1)

    def run_network(self, images):
        features = self.layers(images)
        return (features,), [self.head(features)]


def train(graph_cache=None, sizes=(8,), accumulation_steps=1):
    model = Model()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for step in range(12):
        size = sizes[step % len(sizes)]
        images = torch.randn(2, 3, size, size)
        run = partial(graph_cache.run, Model.run_network) if graph_cache else Model.run_network
        (features,), (scores,) = run(model, images)
        (features.square().mean() + scores.sin().mean()).backward()
        if (step + 1) % accumulation_steps == 0:
            optimizer.step()
            optimizer.zero_grad()
    return model.state_dict()


def assert_trains_as_eager(**options):
    graph_cache = graphs.GraphCache()
    torch.testing.assert_close(train(graph_cache, **options), train(**options))
    return graph_cache


@pytest.fixture
def compiler(monkeypatch):
    """Compiles from the second batch on. Each pass calls `compiler[PASS](call_index, outputs)`."""
    hooks = dict(calls=[], warnings=[])

    def compile_pass(pass_name, graph, _inputs):
        hooks.get(f"compile {pass_name}", lambda: None)()

        def run_pass(*inputs):
            hooks["calls"].append(pass_name)
            hook = hooks.get(pass_name, lambda _, outputs: outputs)
            return hook(hooks["calls"].count(pass_name) - 1, graph(*inputs))

        return make_boxed_func(run_pass)

    backend = aot_autograd(
        fw_compiler=partial(compile_pass, "forward"), bw_compiler=partial(compile_pass, "backward")
    )
    compile_network = partial(torch.compile, backend=backend, dynamic=False, fullgraph=True)
    monkeypatch.setattr(graphs, "_compile", cache(compile_network))
    monkeypatch.setattr(graphs, "WARMUP_ITERATIONS", 2)
    monkeypatch.setattr(graphs, "log_warning", hooks["warnings"].append)
    yield hooks
    torch.compiler.reset()


@pytest.mark.parametrize("sizes", [(8,), (8, 10, 6)])
def test_weights_and_statistics_equal_eager_training(compiler, sizes):
    graph_cache = assert_trains_as_eager(sizes=sizes)
    assert graph_cache.failure is None
    assert len(graph_cache.shapes) == len(sizes)
    # Each shape has one eager step and three passes of verification.
    assert compiler["calls"].count("backward") == 12 + 2 * len(sizes)


def test_only_the_first_pass_of_an_accumulated_step_is_compiled(compiler):
    assert_trains_as_eager(accumulation_steps=4)
    assert compiler["calls"].count("forward") == 3 + 2


def test_shapes_beyond_the_limit_run_eagerly(compiler, monkeypatch):
    monkeypatch.setattr(graphs, "MAX_SHAPES", 2)
    assert len(assert_trains_as_eager(sizes=(8, 10, 6)).shapes) == 2


def raise_error():
    raise RuntimeError("injected")


def fail_recording(call_index, outputs):
    return raise_error() if call_index == 1 else outputs


def corrupt_replay(call_index, outputs):
    if call_index < 2:
        return outputs
    return [tensor if tensor is None else tensor * 2 for tensor in outputs]


@pytest.mark.parametrize(
    ("hook_name", "hook", "message"),
    [
        ("compile forward", raise_error, "injected"),
        ("compile backward", raise_error, "injected"),
        ("forward", fail_recording, "injected"),
        ("backward", fail_recording, "injected"),
        ("forward", corrupt_replay, "outputs differ from the eager pass by 100%"),
        ("backward", corrupt_replay, "gradients differ from the eager pass by 100%"),
    ],
)
def test_training_continues_eagerly_after_a_failure(compiler, hook_name, hook, message):
    compiler[hook_name] = hook
    assert not assert_trains_as_eager().shapes
    (warning,) = compiler["warnings"]
    assert message in warning
