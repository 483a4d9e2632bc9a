"""The registries behind `type='mmsiou.…'`. mmengine imports them when it meets the prefix."""

import mmengine.registry as root


def _child(parent: root.Registry, location: str) -> root.Registry:
    return root.Registry(parent.name, parent=parent, scope="mmsiou", locations=[location])


DATASETS = _child(root.DATASETS, "mmsiou.datasets.registered")
HOOKS = _child(root.HOOKS, "mmsiou.engine.hooks.runtime_info")
METRICS = _child(root.METRICS, "mmsiou.evaluation.metrics")
MODELS = _child(root.MODELS, "mmsiou.models")
OPTIM_WRAPPERS = _child(root.OPTIM_WRAPPERS, "mmsiou.engine.optimizers")
RUNNERS = _child(root.RUNNERS, "mmsiou.engine.runner")
TASK_UTILS = _child(root.TASK_UTILS, "mmsiou.models")
WEIGHT_INITIALIZERS = _child(root.WEIGHT_INITIALIZERS, "mmsiou.engine.weights")
