import pytest
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine import ConfigDict, DefaultScope
from mmengine.structures import InstanceData
from mmrotate.registry import MODELS
from mmrotate.structures import RotatedBoxes

from mmsiou import ops
from mmsiou.errors import InputError
from mmsiou.models import MarginLoss
from mmsiou.utils.config import load_config
from mmsiou.utils.stack import import_stack

CONFIG_NAMES = dict(
    rotated="retinanet-h_r50_siou-sc_featurenms_hrsc",
    horizontal="retinanet_r50_featurenms_crowdhuman",
)
EMBEDDING_LENGTH = 32
FEATMAP_SIZES = [(8, 12), (4, 6), (2, 3), (1, 2), (1, 1)]
IMG_METAS = [
    dict(img_shape=(64, 96), pad_shape=(64, 96), scale_factor=(0.5, 0.5)),
    dict(img_shape=(64, 64), pad_shape=(64, 64), scale_factor=(2.0, 2.0)),  # padded in the batch
]

parametrize_box_type = pytest.mark.parametrize("box_type", CONFIG_NAMES)


def build_head(box_type, test_cfg=(), assigner=(), omitted_keys=(), **options):
    import_stack()
    model_cfg = load_config(CONFIG_NAMES[box_type]).model
    model_cfg.test_cfg.update(ConfigDict(dict(test_cfg)))
    model_cfg.train_cfg.assigner = ConfigDict(assigner or model_cfg.train_cfg.assigner)
    cfg = dict(model_cfg.bbox_head, train_cfg=model_cfg.train_cfg, test_cfg=model_cfg.test_cfg)
    cfg |= dict(in_channels=8, feat_channels=8, stacked_convs=1, num_classes=2) | options
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope("mmrotate" if box_type == "rotated" else "mmdet"):
        return MODELS.build({key: value for key, value in cfg.items() if key not in omitted_keys})


def make_feature_maps():
    return [torch.randn(2, 8, *size) for size in FEATMAP_SIZES]


def make_gt_instances(box_type, *centers):
    rboxes = torch.tensor([[x, y, 26, 40, 0] for x, y in centers]).float().reshape(-1, 5)
    half_sizes = rboxes[:, 2:4] / 2
    hboxes = torch.cat([rboxes[:, :2] - half_sizes, rboxes[:, :2] + half_sizes], 1)
    bboxes = RotatedBoxes(rboxes) if box_type == "rotated" else hboxes
    return InstanceData(bboxes=bboxes, labels=torch.zeros(len(rboxes), dtype=torch.long))


@parametrize_box_type
@pytest.mark.parametrize("use_upstream_assigner", [False, True])
def test_the_loss_pairs_the_positives_of_each_image_across_levels(box_type, use_upstream_assigner):
    calculator = "mmrotate.RBboxOverlaps2D" if box_type == "rotated" else "mmdet.BboxOverlaps2D"
    assigner = dict(type="mmdet.MaxIoUAssigner", iou_calculator=dict(type=calculator))
    assigner.update(pos_iou_thr=0.3, neg_iou_thr=0.2, min_pos_iou=0.1)
    head = build_head(
        box_type, assigner=assigner if use_upstream_assigner else (), learn_loss_weights=False
    )
    batch_gt_instances = [
        make_gt_instances(box_type, (30, 30), (44, 32), (70, 30)),
        make_gt_instances(box_type, (20, 30), (36, 34)),
    ]
    outputs = head(make_feature_maps())
    losses = head.loss_by_feat(*outputs, batch_gt_instances, IMG_METAS)["loss_embedding"]
    anchors, valid_flags = head.get_anchors(FEATMAP_SIZES, IMG_METAS, "cpu")
    for index, (gt_instances, loss) in enumerate(zip(batch_gt_instances, losses, strict=True)):
        valid_mask = torch.cat(valid_flags[index])
        priors = torch.cat([get_box_tensor(level) for level in anchors[index]])[valid_mask]
        gt_inds = head.assigner.assign(InstanceData(priors=priors), gt_instances).gt_inds
        embeddings = torch.cat(
            [level[index].permute(1, 2, 0).reshape(-1, EMBEDDING_LENGTH) for level in outputs[2]]
        )
        positive_embeddings = torch.nn.functional.normalize(embeddings[valid_mask][gt_inds > 0])
        expected = MarginLoss()(positive_embeddings, gt_inds[gt_inds > 0]).item()
        assert expected > 0
        assert len(batch_gt_instances) * loss.item() == pytest.approx(expected, abs=1e-5)


@parametrize_box_type
def test_the_padded_loss_of_a_gpu_equals_the_compact_loss(box_type, monkeypatch):
    head, feature_maps = build_head(box_type, learn_loss_weights=False), make_feature_maps()
    batch_gt_instances = [
        make_gt_instances(box_type, (30, 30), (44, 32), (70, 30)),
        make_gt_instances(box_type),
    ]

    def compute_loss_and_gradient():
        losses = head.loss_by_feat(*head(feature_maps), batch_gt_instances, IMG_METAS)
        loss = sum(losses["loss_embedding"])
        return loss, torch.autograd.grad(loss, head.retina_embedding.weight)

    expected = compute_loss_and_gradient()
    monkeypatch.setattr("mmsiou.ops.backends.get_default_name", lambda _: "torch")
    torch.testing.assert_close(compute_loss_and_gradient(), expected)
    assert expected[0] > 0


@parametrize_box_type
@pytest.mark.parametrize("centers", [[], [(30, 30), (40, 30)]])
def test_every_parameter_gets_a_finite_gradient(box_type, centers):
    head = build_head(box_type, learn_loss_weights=True)
    batch_gt_instances = [make_gt_instances(box_type, *centers)] * 2
    with torch.autocast("cpu", torch.bfloat16):
        losses = head.loss_by_feat(*head(make_feature_maps()), batch_gt_instances, IMG_METAS)
    sum(map(sum, losses.values())).backward()
    for name, parameter in head.named_parameters():
        assert parameter.grad is not None, name
        assert parameter.grad.isfinite().all(), name


def test_learned_weights_divide_each_loss_by_its_variance():
    head = build_head("horizontal", learn_loss_weights=True)
    unweighted_head = build_head("horizontal", learn_loss_weights=False)
    head.log_variances.data = torch.tensor([2, 0.25, 10]).log()
    batch_gt_instances = [make_gt_instances("horizontal", (30, 30), (40, 30))] * 2
    arguments = *head(make_feature_maps()), batch_gt_instances, IMG_METAS
    actual, unweighted = (
        {name: sum(loss).item() for name, loss in module.loss_by_feat(*arguments).items()}
        for module in (head, unweighted_head)
    )
    expected = dict(
        loss_cls=unweighted["loss_cls"] / 2 + 0.693147,
        loss_bbox=unweighted["loss_bbox"] * 4 - 1.386294,
        loss_embedding=unweighted["loss_embedding"] / 10 + 2.302585,
    )
    assert actual == pytest.approx(expected, rel=1e-5, abs=1e-5)


@parametrize_box_type
@torch.no_grad()
def test_embeddings_stay_aligned_with_boxes_that_equal_upstream(box_type):
    test_cfg = dict(nms_pre=40, score_thr=0.5, min_bbox_size=15)
    head = build_head(box_type, test_cfg)
    cls_scores, bbox_preds, embeddings = head(make_feature_maps())
    # Each anchor's embedding is (logit 0, logit 1, 1, 0, …), which determines its scores.
    for level_logits, level_embeddings in zip(cls_scores, embeddings, strict=True):
        level_embeddings.zero_()
        level_embeddings[:, 0::EMBEDDING_LENGTH] = level_logits[:, 0::2]
        level_embeddings[:, 1::EMBEDDING_LENGTH] = level_logits[:, 1::2]
        level_embeddings[:, 2::EMBEDDING_LENGTH] = 1
    arguments = dict(
        cls_scores=cls_scores, bbox_preds=bbox_preds, batch_img_metas=IMG_METAS, rescale=True
    )
    before_nms = head.predict_by_feat(**arguments, embeddings=embeddings, with_nms=False)
    after_nms = head.predict_by_feat(**arguments, embeddings=embeddings)
    for detections in (*before_nms, *after_nms):
        scaled_logits = detections.embeddings.gather(1, detections.labels[:, None])[:, 0]
        scores = (scaled_logits / detections.embeddings[:, 2]).sigmoid()
        assert len(detections) > 3
        assert torch.allclose(scores, detections.scores)
        assert torch.allclose(detections.embeddings.norm(dim=1), torch.tensor(1.0))

    detections, nms_cfg = before_nms[0], head.test_cfg.nms
    bboxes, thresholds = (
        get_box_tensor(detections.bboxes),
        (nms_cfg.n1, nms_cfg.n2, nms_cfg.threshold),
    )
    keep_indices = ops.feature_nms(
        bboxes, detections.scores, detections.embeddings, detections.labels, *thresholds
    )
    assert torch.equal(get_box_tensor(after_nms[0].bboxes), bboxes[keep_indices])

    upstream_head = build_head(
        box_type,
        test_cfg | dict(nms=None),
        type="mmdet.RetinaHead",
        omitted_keys=["learn_loss_weights"],
    )
    upstream_results = upstream_head.predict_by_feat(**arguments, with_nms=False)
    for actual, expected in zip(before_nms, upstream_results, strict=True):
        assert torch.equal(get_box_tensor(actual.bboxes), get_box_tensor(expected.bboxes))


@parametrize_box_type
@pytest.mark.parametrize("nms_type", ["mmsiou.NMS", "mmsiou.SoftNMS", "mmsiou.FeatureNMS"])
@pytest.mark.parametrize(("score_thr", "expected_count"), [(0.5, 7), (1, 0)])
@torch.no_grad()
def test_upstream_predict_returns_embeddings_with_any_nms_type(
    box_type, nms_type, score_thr, expected_count
):
    nms_cfg = dict(type=nms_type, iou_threshold=0.1, n1=0.2)  # as inherited from another type
    head = build_head(box_type, dict(nms=nms_cfg, score_thr=score_thr, max_per_img=7))
    data_samples = [DetDataSample(metainfo=img_meta) for img_meta in IMG_METAS]
    detections = head.predict(make_feature_maps(), data_samples)[0]
    assert detections.embeddings.shape == (expected_count, EMBEDDING_LENGTH)
    assert detections.scores.diff().le(0).all()


def test_an_upstream_checkpoint_lacks_only_the_embedding_branch():
    upstream_head = build_head(
        "rotated", dict(nms=dict(type="mmsiou.NMS")), type="mmdet.RetinaHead"
    )
    result = build_head("rotated").load_state_dict(upstream_head.state_dict(), strict=False)
    assert result.unexpected_keys == []
    missing_modules = {key.partition(".")[0] for key in result.missing_keys}
    assert missing_modules == {"embedding_convs", "retina_embedding"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(type="mmsiou.RetinaHead"), "FeatureNMS needs embeddings"),
        (dict(test_cfg=dict(nms=dict(type="mmsiou.FeatureNMS", n1=0.95))), "n1=0.95 is not valid"),
        (dict(test_cfg=dict(nms=dict(type="mmsiou.FeatureNMS", N1=0))), "no setting 'N1'"),
        (dict(test_cfg=dict(nms=dict(type="mmsiou.FeatureNms"))), "is unknown"),
        (dict(embedding_length=0), "embedding_length=0 is not valid"),
        (dict(loss_embedding=dict(alpha=2)), "alpha=2 is not valid"),
    ],
)
def test_invalid_settings_raise_when_the_head_is_built(options, message):
    with pytest.raises(InputError, match=message):
        build_head("rotated", **options)


@parametrize_box_type
def test_the_scope_prefix_is_optional_after_importing_the_plugin(box_type):
    options = dict(type="EmbeddingRetinaHead", loss_embedding=dict(type="MarginLoss", alpha=0.3))
    head = build_head(box_type, dict(nms=dict(type="FeatureNMS")), **options)
    assert head.loss_embedding.alpha == 0.3
    assert len(head.predict_by_feat(*head(make_feature_maps()), batch_img_metas=IMG_METAS)[0]) > 0
