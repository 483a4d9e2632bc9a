"""The CrowdHuman pedestrian data set."""

from pathlib import Path
from typing import ClassVar

from ...io.annotations.crowdhuman import read_odgt
from ...io.layouts import list_image_files
from ...registry import DATASETS
from .base import SplitDataset, make_data_info, require_directory


@DATASETS.register_module()
class CrowdHumanDataset(SplitDataset):
    """CrowdHuman's full-body hboxes. Its masks and ignored people become ignore regions.

    Args:
        split: Selects `annotation_{split}.odgt`.
        data_root: The directory that contains that file and `Images/`.
    """

    METAINFO: ClassVar = dict(classes=("person",), palette=[(220, 20, 60)])

    def load_data_list(self) -> list[dict]:
        """Return the data info of each image, in the order of the annotation file."""
        root = Path(self.data_root)
        image_files = list_image_files(require_directory(root, "Images"))
        data_list = []
        for image_id, people in read_odgt(root / f"annotation_{self.split}.odgt").items():
            instances = [
                dict(bbox=person.hbox, bbox_label=0, ignore_flag=int(person.is_ignored))
                for person in people
            ]
            data_list.append(make_data_info(image_files[image_id], instances))
        return data_list
