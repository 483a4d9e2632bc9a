"""The detectors and their heads against upstream's, with the same weights."""

from copy import deepcopy
from functools import partial

import pytest
import samples
import torch
from benchmarks.counting import count_work
from benchmarks.upstream import make_upstream_config
from mmdet.models.task_modules import RandomSampler
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine import DefaultScope
from mmengine.model import BaseModel
from mmengine.runner import load_state_dict
from mmengine.structures import InstanceData
from mmrotate.registry import MODELS
from mmrotate.structures import RotatedBoxes

from mmsiou.errors import InputError
from mmsiou.models.detectors import fast_detector, graphs
from mmsiou.utils.config import load_config
from mmsiou.utils.stack import import_stack

RETINANET, FASTER_RCNN = "retinanet-h_r50_siou-sc_dota", "fr-o_r50_siou-sc_dota"
TINY_BACKBONE_OPTIONS = {
    "backbone.depth": 18,
    "backbone.base_channels": 16,
    "backbone.init_cfg": None,
    "neck.in_channels": [16, 32, 64, 128],
    "neck.out_channels": 32,
}
NARROW_BACKBONE_OPTIONS = {"backbone.base_channels": 8, "neck.in_channels": [8, 16, 32, 64]}
TINY_HEAD_OPTIONS = {
    RETINANET: {
        "bbox_head.in_channels": 32,
        "bbox_head.feat_channels": 32,
        "bbox_head.num_classes": 3,
        "test_cfg.score_thr": 0.4,
        "test_cfg.nms_pre": 60,
        "test_cfg.max_per_img": 40,
    },
    FASTER_RCNN: {
        "rpn_head.in_channels": 32,
        "rpn_head.feat_channels": 32,
        "roi_head.bbox_roi_extractor.out_channels": 32,
        "roi_head.bbox_head.in_channels": 32,
        "roi_head.bbox_head.fc_out_channels": 16,
        "roi_head.bbox_head.num_classes": 3,
        "train_cfg.rpn_proposal.nms_pre": 100,
        "train_cfg.rpn_proposal.max_per_img": 150,
        "train_cfg.rcnn.sampler.num": 64,
        "test_cfg.rpn.nms_pre": 50,
        "test_cfg.rpn.max_per_img": 100,
        "test_cfg.rcnn.max_per_img": 30,
    },
}
MMCV_NMS_OPTIONS = {
    RETINANET: {"test_cfg.nms.type": "nms_rotated"},
    FASTER_RCNN: {"test_cfg.rpn.nms.type": "nms", "test_cfg.rcnn.nms.type": "nms_rotated"},
}
UPSTREAM_ASSIGNER = dict(
    _delete_=True,
    type="mmdet.MaxIoUAssigner",
    pos_iou_thr=0.5,
    neg_iou_thr=0.4,
    iou_calculator=dict(type="RBbox2HBboxOverlaps2D"),
)
UPSTREAM_RBOX_ASSIGNER = UPSTREAM_ASSIGNER | dict(iou_calculator=dict(type="FakeRBboxOverlaps2D"))
ATSS_ASSIGNER = dict(_delete_=True, type="mmsiou.ConstrainedSIoUATSSAssigner")
UNBATCHED_SAMPLER = dict(type="mmdet.InstanceBalancedPosSampler", num=4000)
EQUAL_SHAPES, MIXED_SHAPES = [(128, 128)] * 2, [(150, 100), (90, 190), (90, 190)]

parametrize_detector = pytest.mark.parametrize("config_name", [RETINANET, FASTER_RCNN])


def load_tiny_config(config_name, options=None):
    import_stack()
    options = TINY_BACKBONE_OPTIONS | TINY_HEAD_OPTIONS[config_name] | (options or {})
    return load_config(config_name, {f"model.{key}": value for key, value in options.items()})


def make_decoded_loss_options(head_key, class_name, **loss_options):
    return {
        f"{head_key}.reg_decoded_bbox": True,
        f"{head_key}.loss_bbox": dict(_delete_=True, type=class_name, **loss_options),
    }


def make_ghm_options(head_key):
    """These losses normalize each call, so upstream's one call per level matters."""
    return {
        f"{head_key}.loss_cls": dict(_delete_=True, type="mmdet.GHMC", momentum=0.75),
        f"{head_key}.loss_bbox": dict(_delete_=True, type="mmdet.GHMR", momentum=0.7),
    }


def build_model(cfg):
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope("mmrotate"):
        model = MODELS.build(cfg.model)
    for parameter in model.parameters():
        if parameter.ndim > 1:  # large enough to spread the scores and to move the boxes
            parameter.data.normal_(std=parameter[0].numel() ** -0.5)
        elif parameter.abs().sum() == 0:  # zero biases would give tied scores in the padding
            parameter.data.normal_(std=0.1)
    return model


def build_model_pair(config_name, options=None, channels_last=False):
    """Return a model and its upstream equivalent. Strict loading checks the parameter names."""
    cfg = load_tiny_config(config_name, options)
    model, upstream_model = (
        build_model(cfg),
        build_model(make_upstream_config(cfg, keep_assigner=True)),
    )
    model.channels_last = channels_last and getattr(model, "channels_last", False)
    model.trains_channels_last = model.channels_last
    if not model.channels_last:
        model.to(memory_format=torch.contiguous_format)
        model.data_preprocessor.memory_format = torch.contiguous_format
    upstream_model.load_state_dict(model.state_dict())
    assert not type(upstream_model).__module__.startswith("mmsiou")
    return model, upstream_model


def make_batch(img_shapes, gt_counts=(0, 0, 0)):
    generator, batch = torch.Generator().manual_seed(0), dict(inputs=[], data_samples=[])
    for index, (img_shape, gt_count) in enumerate(zip(img_shapes, gt_counts, strict=False)):
        gt_bboxes = RotatedBoxes(samples.generate_rboxes(index, gt_count, min(img_shape), (16, 70)))
        img_meta = dict(img_shape=img_shape, scale_factor=(0.5 + index // 2, 0.5))
        sample = DetDataSample(metainfo=img_meta)
        sample.gt_instances = InstanceData(bboxes=gt_bboxes, labels=torch.arange(gt_count) % 3)
        batch["data_samples"].append(sample)
        batch["inputs"].append(torch.randint(256, (3, *img_shape), generator=generator).byte())
    return batch


def compute_losses(model, batch):
    return model(**model.data_preprocessor(deepcopy(batch), True), mode="loss")


def run_backward_pass(model, batch):
    """Compute the gradients, and return the logged losses."""
    total_loss, log_vars = model.parse_losses(compute_losses(model, batch))
    total_loss.backward()
    return log_vars


def assert_same_losses_and_gradients(model, upstream_model, batch, gradient_tolerance=1e-3):
    actual, expected = run_backward_pass(model, batch), run_backward_pass(upstream_model, batch)
    assert list(actual) == list(expected)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-6)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            expected_gradient = upstream_model.get_parameter(name).grad
            error = (parameter.grad - expected_gradient).norm()
            assert error <= gradient_tolerance * expected_gradient.norm(), name


@pytest.fixture
def deterministic_sampling(monkeypatch):
    """Makes both upstream's sampler and the batched one select the first priors."""
    monkeypatch.setattr(RandomSampler, "random_choice", lambda _, gallery, num: gallery[:num])
    monkeypatch.setattr(
        torch, "rand", lambda shape, device: torch.linspace(0.9, 0, shape[1]).expand(shape)
    )


@parametrize_detector
@pytest.mark.parametrize("img_shapes", [EQUAL_SHAPES, MIXED_SHAPES])
@pytest.mark.parametrize("gt_counts", [(5, 30, 1), (0, 4, 0), (0, 0, 0)])
@pytest.mark.usefixtures("deterministic_sampling")
def test_losses_and_gradients_equal_upstream(config_name, img_shapes, gt_counts):
    batch = make_batch(img_shapes, gt_counts)
    assert_same_losses_and_gradients(*build_model_pair(config_name), batch)


@parametrize_detector
@pytest.mark.parametrize("is_narrow", [False, True])
@pytest.mark.usefixtures("deterministic_sampling")
def test_channels_last_changes_only_the_rounding(config_name, is_narrow):
    options = NARROW_BACKBONE_OPTIONS if is_narrow else None
    model, upstream_model = build_model_pair(config_name, options, channels_last=True)
    assert model.channels_last != is_narrow
    batch = make_batch(MIXED_SHAPES, (6, 0, 3))
    # A rounding difference can change the sign of a ReLU's input, and with it a gradient.
    assert_same_losses_and_gradients(model, upstream_model, batch, gradient_tolerance=0.03)


@pytest.mark.parametrize(
    ("config_name", "options"),
    [
        (RETINANET, {"train_cfg.pos_weight": 2, "train_cfg.allowed_border": 0}),
        (RETINANET, {"train_cfg.assigner": UPSTREAM_RBOX_ASSIGNER}),
        (RETINANET, make_decoded_loss_options("bbox_head", "GDLoss", loss_type="gwd")),
        (RETINANET, {"bbox_head.loss_cls.gamma": 1.5, "bbox_head.loss_bbox.loss_weight": 2}),
        (RETINANET, make_ghm_options("bbox_head")),
        (FASTER_RCNN, make_ghm_options("rpn_head")),
        (FASTER_RCNN, {"train_cfg.rcnn.pos_weight": 2, "train_cfg.rpn.sampler.neg_pos_ub": 2}),
        (
            FASTER_RCNN,
            {"train_cfg.rcnn.assigner": UPSTREAM_ASSIGNER, "train_cfg.rcnn.sampler.num": 512},
        ),
        (FASTER_RCNN, {"roi_head.bbox_head.reg_class_agnostic": True}),
        (FASTER_RCNN, {"train_cfg.rcnn.sampler.add_gt_as_proposals": False}),
        (FASTER_RCNN, {"roi_head.bbox_roi_extractor.roi_layer.sampling_ratio": 0}),
        (FASTER_RCNN, {"roi_head.type": "mmdet.StandardRoIHead"}),
        (FASTER_RCNN, {"type": "mmdet.FasterRCNN"}),
        (FASTER_RCNN, {"train_cfg.rpn.sampler": UNBATCHED_SAMPLER}),
    ],
)
@pytest.mark.usefixtures("deterministic_sampling")
def test_other_settings_and_upstream_components_train_as_upstream(config_name, options):
    batch = make_batch(MIXED_SHAPES, (6, 1, 3))
    assert_same_losses_and_gradients(*build_model_pair(config_name, options), batch)


@parametrize_detector
@torch.no_grad()
def test_parsed_losses_equal_those_of_the_upstream_parser(config_name):
    model = build_model(load_tiny_config(config_name))
    losses = compute_losses(model, make_batch(EQUAL_SHAPES, (5, 2)))
    losses["loss_per_level"] = [torch.tensor([1.0, 2.0]), torch.tensor(4.0)]
    expected = BaseModel.parse_losses(model, losses)
    torch.testing.assert_close(model.parse_losses(losses), expected, rtol=0, atol=0)


@parametrize_detector
@pytest.mark.parametrize("img_shapes", [EQUAL_SHAPES, MIXED_SHAPES])
@pytest.mark.parametrize("use_mmcv_nms", [False, True])
@torch.no_grad()
def test_detections_equal_upstream(config_name, img_shapes, use_mmcv_nms):
    models = build_model_pair(config_name, MMCV_NMS_OPTIONS[config_name] if use_mmcv_nms else None)
    results = [model.eval().test_step(make_batch(img_shapes)) for model in models]
    assert len(results[0]) == len(img_shapes)
    for sample, upstream_sample in zip(*results, strict=True):
        actual, expected = sample.pred_instances, upstream_sample.pred_instances
        assert len(actual) > 10
        assert set(actual.keys()) == set(expected.keys())
        assert type(actual.bboxes) is type(expected.bboxes)
        assert torch.equal(actual.labels, expected.labels)
        torch.testing.assert_close(actual.scores, expected.scores, atol=1e-3, rtol=0)
        torch.testing.assert_close(
            get_box_tensor(actual.bboxes), get_box_tensor(expected.bboxes), atol=1e-2, rtol=1e-4
        )


@parametrize_detector
@torch.no_grad()
def test_images_without_detections_have_empty_boxes(config_name):
    key = "test_cfg.score_thr" if config_name == RETINANET else "test_cfg.rcnn.score_thr"
    model = build_model(load_tiny_config(config_name, {key: 1})).eval()
    results = model.test_step(make_batch(MIXED_SHAPES))
    shapes = [get_box_tensor(sample.pred_instances.bboxes).shape for sample in results]
    assert shapes == [(0, 5)] * len(MIXED_SHAPES)


@parametrize_detector
def test_mixed_precision_keeps_geometry_in_float32(config_name, monkeypatch):
    # All hardware with native bfloat16 trains in channels-last.
    monkeypatch.setattr(fast_detector, "has_slow_channels_last_gradients", lambda: False)
    model = build_model(load_tiny_config(config_name, {"precision": "bfloat16"}))
    # With zero deltas, each box equals its anchor, which bfloat16 would round by several pixels.
    for name, parameter in model.named_parameters():
        if "_reg." in name:
            parameter.data.zero_()
    feature_dtypes = set()
    model.neck.register_forward_hook(lambda _, inputs, levels: feature_dtypes.add(levels[0].dtype))

    log_vars = run_backward_pass(model, make_batch(MIXED_SHAPES, (3, 0, 9)))
    assert {loss.dtype for loss in log_vars.values()} == {torch.float32}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            assert parameter.grad.isfinite().all(), name

    inputs = model.data_preprocessor(make_batch([(64, 1408)]))
    inputs["data_samples"][0].set_metainfo(dict(scale_factor=(1, 1)))
    with torch.no_grad():
        bboxes = get_box_tensor(model.eval()(**inputs, mode="predict")[0].pred_instances.bboxes)
    assert feature_dtypes == {torch.bfloat16}
    assert bboxes.dtype == torch.float32
    widths = bboxes[(bboxes[:, 0] > 600) & (bboxes[:, 0] < 1200), 2]
    exponents = 6 * widths.log2()  # anchor widths are integer powers of 2^(1/6)
    assert len(widths) > 0
    assert (exponents - exponents.round()).abs().max() < 1e-3


@parametrize_detector
def test_the_network_compiles_as_one_graph_that_passes_its_verification(config_name, monkeypatch):
    monkeypatch.setattr(graphs, "_compile", partial(torch.compile, backend="eager", fullgraph=True))
    monkeypatch.setattr(graphs, "WARMUP_ITERATIONS", 1)
    model, images = build_model(load_tiny_config(config_name)).train(), torch.randn(1, 3, 64, 64)
    model.graphs.run(type(model)._run_network_eagerly, model, images)
    assert (model.graphs.failure, model.graphs.shapes) == (None, {images.shape})


def test_a_head_of_another_size_loads_only_for_fine_tuning():
    state_dict = build_model(load_tiny_config(RETINANET, {"bbox_head.num_classes": 2})).state_dict()
    model = build_model(load_tiny_config(RETINANET))
    with pytest.raises(InputError, match=r"retina_cls\.weight has shape \(27, .* and \(18, "):
        load_state_dict(model, state_dict)
    model.init_weights()
    load_state_dict(model, state_dict)
    assert torch.equal(model.backbone.conv1.weight, state_dict["backbone.conv1.weight"])


def test_an_upstream_component_disables_mixed_precision_and_channels_last():
    options = {
        "roi_head.bbox_roi_extractor.type": "mmdet.SingleRoIExtractor",
    }
    model = build_model(load_tiny_config(FASTER_RCNN, options))
    assert model.precision == "float32"
    with pytest.raises(InputError, match="precision='bfloat16' needs mmsiou's heads"):
        build_model(load_tiny_config(FASTER_RCNN, options | {"precision": "bfloat16"}))
    assert all(parameter.is_contiguous() for parameter in model.parameters())


@pytest.mark.parametrize(
    ("config_name", "options"),
    [
        (RETINANET, make_decoded_loss_options("bbox_head", "mmsiou.RotatedIoULoss")),
        (RETINANET, {"bbox_head.type": "mmsiou.EmbeddingRetinaHead"}),
        (RETINANET, {"train_cfg.assigner": ATSS_ASSIGNER}),
        (FASTER_RCNN, make_decoded_loss_options("rpn_head", "mmsiou.SIoULoss")),
    ],
    ids=["rotated IoU loss", "embedding head", "ATSS", "SIoU loss"],
)
def test_optional_components_never_synchronize(config_name, options):
    model = build_model(load_tiny_config(config_name, options))
    batch_factory = partial(make_batch, EQUAL_SHAPES, (5, 0))
    _, synchronization_count = count_work(model, batch_factory, "extract_feat")
    assert synchronization_count == 0


@parametrize_detector
def test_a_step_never_synchronizes_and_has_fewer_operations_than_upstream(config_name):
    cfg, batch_factory = load_tiny_config(config_name), partial(make_batch, EQUAL_SHAPES, (5, 0))
    operation_count, synchronization_count = count_work(
        build_model(cfg), batch_factory, "extract_feat"
    )
    upstream_operation_count, upstream_synchronization_count = count_work(
        build_model(make_upstream_config(cfg)), batch_factory, "extract_feat"
    )
    assert synchronization_count == 0
    assert upstream_synchronization_count > 0
    assert operation_count < upstream_operation_count


@pytest.mark.parametrize("is_slow", [True, False])
def test_training_avoids_channels_last_where_its_gradients_are_slow(is_slow, monkeypatch):
    monkeypatch.setattr(fast_detector, "has_slow_channels_last_gradients", lambda: is_slow)
    cfg = load_config("retinanet-h_r18_siou-sc_hrsc", {"model.backbone.init_cfg": None})
    model = build_model(cfg)
    for training in (True, False):
        cls_scores, _ = model.train(training)(torch.rand(1, 3, 64, 64))
        assert cls_scores[0].is_contiguous() == (is_slow and training)
