"""The data sets that a config can name. Importing this package registers them."""

from .base import has_objects, list_image_paths
from .crowdhuman import CrowdHumanDataset
from .dota import DOTADataset, is_dota_config, resolve_dota_splits
from .hrsc import HRSCDataset

__all__ = [
    "CrowdHumanDataset",
    "DOTADataset",
    "HRSCDataset",
    "has_objects",
    "is_dota_config",
    "list_image_paths",
    "resolve_dota_splits",
]
