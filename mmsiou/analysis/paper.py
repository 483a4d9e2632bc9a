"""The experiments of Zhang et al. (2022): their configs, and the AP50 that the paper reports."""

from typing import NamedTuple


class Experiment(NamedTuple):
    """One table or figure.

    Attributes:
        reported_aps: The reported AP50 (VOC07 rule, in percent), or None, by config name.
        options: Config overrides for every run, as in `--cfg-options`.
        lams: The values of λ to sweep. If empty, each config keeps its λ.
    """

    reported_aps: dict[str, float | None]
    options: dict = {}  # noqa: RUF012, never mutated
    lams: tuple[float, ...] = ()


def _expand_configs(pattern: str, variants: str, *aps: float) -> dict[str, float | None]:
    """Fill `pattern` with each of the space-separated `variants`, and map the names to `aps`."""
    names = [pattern.format(variant) for variant in variants.split()]
    return dict(zip(names, aps or [None] * len(names), strict=True))


# The suffixes mean hard constraint (hc), soft constraint (sc) and calibrated thresholds (e).
_METRICS = "iou iou-hc iou-sc siou siou-hc siou-sc"
_METRICS_WITH_CALIBRATED = "iou iou-hc iou-sc siou siou-e siou-hc siou-sc"
_IOU_VARIANTS = "iou giou giou-e iou-sc diou ciou"
_THREE_SCALES, _ONE_SCALE = "retinanet-h_r50_{}_dota", "retinanet-h_r50_{}_1scale_dota"
_R101_HRSC: dict[str, float | None] = {"fr-o_r101_siou-sc_hrsc-800": 89.53}

EXPERIMENTS = {
    "table1": Experiment(
        _expand_configs("fr-o_r50_{}_dota", _METRICS, 68.96, 70.15, 69.90, 70.10, 70.94, 71.65)
        | _expand_configs(
            _THREE_SCALES, _METRICS_WITH_CALIBRATED, 67.74, 70.21, 71.07, 66.74, 68.28, 69.96, 70.95
        )
        | _expand_configs(
            _ONE_SCALE, _METRICS_WITH_CALIBRATED, 66.15, 67.44, 68.73, 67.61, 68.29, 70.22, 70.72
        )
    ),
    "table2": Experiment(
        _expand_configs(
            "retinanet-h_r50_{}_hrsc", _METRICS, 79.75, 88.13, 87.95, 75.73, 87.58, 87.80
        )
        | _expand_configs("fr-o_r50_{}_hrsc", _METRICS, 86.52, 89.14, 88.52, 87.18, 88.76, 88.79)
        | _R101_HRSC
    ),
    "table3": Experiment(
        _expand_configs(_THREE_SCALES, _IOU_VARIANTS, 67.74, 68.12, 67.33, 71.07, 67.95, 68.78)
        | _expand_configs(_ONE_SCALE, _IOU_VARIANTS, 66.15, 66.14, 66.59, 68.73, 67.20, 66.75)
    ),
    "table4": Experiment(
        _expand_configs("{}_r50_siou-sc_dota-ms", "retinanet-h fr-o", 76.33, 76.54)
    ),
    "table5": Experiment(_R101_HRSC),
    "fig6": Experiment(
        _expand_configs(_THREE_SCALES, "siou-sc siou-hc"),
        {"train_dataloader.dataset.split": "train", "test_dataloader.dataset.split": "val"},
        (0.1, 0.3, 0.5, 0.7, 0.9, 1.0),
    ),
    "table2-tiny": Experiment(
        _expand_configs("retinanet-h_tiny_{}_hrsc", _METRICS)
        | _expand_configs("fr-o_tiny_{}_hrsc", "iou siou-sc")
    ),
}
