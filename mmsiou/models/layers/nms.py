"""The post-processors that a `test_cfg` selects, as in `nms=dict(type='mmsiou.NMS', …)`."""

from dataclasses import dataclass, fields

from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor

from ... import ops
from ...errors import InputError
from ...ops.settings import validate_nms_thresholds
from ...registry import TASK_UTILS
from ...utils.validation import check_choice, check_iou, check_positive


@dataclass(frozen=True, kw_only=True)
class PostProcessor:
    """Removes duplicates from rotated or horizontal detections.

    Args:
        class_agnostic: Whether detections of different classes also suppress each other. The
            caller applies this setting, through `labels`.
    """

    class_agnostic: bool = False

    def select_detections(
        self, detections: InstanceData, labels: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Select the detections to keep.

        Args:
            detections: M detections with `bboxes` and `scores`.
            labels: (M,) integers. Only detections with equal labels suppress each other; with
                None, all do.

        Returns:
            The (K,) indices of the kept detections by descending score, and their (K,) scores.
        """
        raise NotImplementedError


@TASK_UTILS.register_module()
@dataclass(frozen=True)
class NMS(PostProcessor):
    """Classical non-maximum suppression. See `ops.nms`.

    Args:
        iou_threshold: A kept detection suppresses those whose IoU with it is above this.
    """

    iou_threshold: float = 0.1

    def __post_init__(self) -> None:
        check_iou("iou_threshold", self.iou_threshold)

    def select_detections(
        self, detections: InstanceData, labels: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """See `PostProcessor.select_detections`."""
        keep_indices = ops.nms(*get_boxes_and_scores(detections), self.iou_threshold, labels)
        return keep_indices, detections.scores[keep_indices]


@TASK_UTILS.register_module()
@dataclass(frozen=True)
class SoftNMS(PostProcessor):
    """Gaussian Soft-NMS. See `ops.soft_nms`.

    Args:
        sigma: A kept detection multiplies the lower scores by exp(−IoU² / sigma).
        min_score: Detections whose score falls below this are removed.
    """

    sigma: float = 0.5
    min_score: float = 1e-3

    def __post_init__(self) -> None:
        check_positive("sigma", self.sigma)
        check_iou("min_score", self.min_score)

    def select_detections(
        self, detections: InstanceData, labels: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """See `PostProcessor.select_detections`. The returned scores are the decayed ones."""
        return ops.soft_nms(*get_boxes_and_scores(detections), self.sigma, labels, self.min_score)


@TASK_UTILS.register_module()
@dataclass(frozen=True)
class FeatureNMS(PostProcessor):
    """FeatureNMS (Salscheider, 2020), for `EmbeddingRetinaHead`. See `ops.feature_nms`.

    Args:
        n1: A detection whose IoU with a kept one is at most this is not its duplicate.
        n2: A detection whose IoU with a kept one is above this is its duplicate.
        threshold: Between `n1` and `n2`, a detection is a duplicate if the Euclidean distance of
            the two embeddings is below this.
    """

    n1: float = 0.1
    n2: float = 0.9
    threshold: float = 1.0

    def __post_init__(self) -> None:
        validate_nms_thresholds(self.n1, self.n2, self.threshold)

    def select_detections(
        self, detections: InstanceData, labels: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """See `PostProcessor.select_detections`. `detections` also needs (M, D) `embeddings`."""
        bboxes, scores = get_boxes_and_scores(detections)
        keep_indices = ops.feature_nms(
            bboxes, scores, detections.embeddings, labels, self.n1, self.n2, self.threshold
        )
        return keep_indices, scores[keep_indices]


_CLASSES_BY_TYPE = {f"mmsiou.{cls.__name__}": cls for cls in (NMS, SoftNMS, FeatureNMS)}
_DEFAULTS = {
    field.name: field.default for cls in _CLASSES_BY_TYPE.values() for field in fields(cls)
}
_FEATURE_NMS_SETTINGS = "n1", "n2", "threshold"
_DROP_INHERITED_ADVICE = "To drop inherited settings, add _delete_=True to the nms dict."


def get_boxes_and_scores(detections: InstanceData) -> tuple[Tensor, Tensor]:
    """Return the (M, box_dim) boxes and the (M,) scores of `detections` as plain tensors."""
    return get_box_tensor(detections.bboxes), detections.scores


def build_post_processor(test_cfg: dict | None) -> PostProcessor | None:
    """Return the post-processor of `test_cfg.nms`, or None if that is unset or an mmcv type.

    Raises:
        InputError: If the type, the name of a setting or its value is not valid.
    """
    settings = dict((test_cfg or {}).get("nms") or {})
    type_name = str(settings.pop("type", ""))
    if f"mmsiou.{type_name}" in _CLASSES_BY_TYPE:  # mmcv's type names are in lower case
        type_name = f"mmsiou.{type_name}"
    if not type_name.startswith("mmsiou."):
        return None
    check_choice("nms.type", type_name, list(_CLASSES_BY_TYPE))
    cls = _CLASSES_BY_TYPE[type_name]
    setting_names = [field.name for field in fields(cls)]
    # A config that overrides only the type inherits the settings of another post-processor. Those
    # are recognized by their default values; `check_embeddings` handles FeatureNMS's.
    for name in sorted(settings.keys() - {*setting_names, *_FEATURE_NMS_SETTINGS}):
        if name not in _DEFAULTS or settings[name] not in (_DEFAULTS[name], None):
            raise InputError(
                f"{type_name} has no setting {name!r}, so {name}={settings[name]!r} would be "
                f"ignored. Use {', '.join(setting_names)}. {_DROP_INHERITED_ADVICE}"
            )
    return cls(**{name: settings[name] for name in setting_names if name in settings})


def check_embeddings(head: object, test_cfg: dict | None) -> None:
    """Raise `InputError` if `head` predicts no embeddings, and `test_cfg` configures FeatureNMS."""
    post_processor = build_post_processor(test_cfg)
    if test_cfg is None or post_processor is None or hasattr(head, "embedding_length"):
        return
    if isinstance(post_processor, FeatureNMS):
        raise InputError(
            f"FeatureNMS needs embeddings, and {type(head).__name__} predicts none. Use the "
            "head mmsiou.EmbeddingRetinaHead, or set nms.type to mmsiou.NMS."
        )
    for name in _FEATURE_NMS_SETTINGS:
        if (value := test_cfg["nms"].get(name)) not in (_DEFAULTS[name], None):
            raise InputError(
                f"nms.{name}={value!r} would be ignored: it is a setting of FeatureNMS, and "
                f"{type(head).__name__} predicts no embeddings. Remove it. {_DROP_INHERITED_ADVICE}"
            )
