"""The metrics that a config names."""

from .crowdhuman_metric import CrowdHumanMetric
from .dota_metric import DOTAMetric
from .rotated_ap import RotatedAP

__all__ = ["CrowdHumanMetric", "DOTAMetric", "RotatedAP"]
