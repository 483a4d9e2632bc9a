import pytest
from mmengine import DefaultScope
from mmengine.structures import InstanceData
from mmrotate.registry import TASK_UTILS
from mmrotate.structures import RotatedBoxes

from mmsiou.analysis.resized_samples import read_resized_samples
from mmsiou.datasets.synthetic.harbors import write_scenes
from mmsiou.utils.stack import import_stack


@pytest.fixture(scope="package", autouse=True)
def registered_modules():
    import_stack()


@pytest.fixture(scope="package")
def harbor_data_root(tmp_path_factory):
    """A data root with 12 generated training scenes of 256 px."""
    data_root = tmp_path_factory.mktemp("scenes")
    write_scenes(data_root / "train", 12, seed=0)
    return data_root


@pytest.fixture
def run_configured_assigner():
    """Calls a demo config's anchor generator and assigner as its head would, on every sample."""

    def assign_samples(cfg, **assigner_overrides):
        with DefaultScope.overwrite_default_scope("mmrotate"):
            generator = TASK_UTILS.build(cfg.model.bbox_head.anchor_generator)
            assigner = TASK_UTILS.build(cfg.model.train_cfg.assigner | assigner_overrides)
        priors = RotatedBoxes.cat(generator.grid_priors([(32, 32), (16, 16)], device="cpu"))
        return [
            assigner.assign(
                InstanceData(priors=priors),
                InstanceData(bboxes=sample.boxes, labels=sample.class_ids),
            )
            for sample in read_resized_samples(cfg).samples
        ]

    return assign_samples
