"""The HRSC2016 ship data set."""

from pathlib import Path
from typing import Any, ClassVar

from ...errors import InputError
from ...io.annotations.builder import AnnotationBuilder
from ...io.annotations.xml import read_xml
from ...io.layouts import FileIndex, list_image_files
from ...io.text import read_lines
from ...registry import DATASETS
from ...utils.log import log_warning
from .base import SplitDataset, require_directory


@DATASETS.register_module()
class HRSCDataset(SplitDataset):
    """HRSC2016 in its original layout, with all ships as one class. Boxes are qboxes.

    Args:
        split: The name of an image list in `ImageSets/`. `train` falls back to `trainval` if it
            is missing.
        data_root: The directory that contains `FullDataSet/` and `ImageSets/`.
        hold_out: If set to n, test mode uses every nth image of the split and training the rest.
    """

    METAINFO: ClassVar = dict(classes=("ship",), palette=[(220, 20, 60)])

    def __init__(self, *args: Any, hold_out: int | None = None, **kwargs: Any) -> None:
        if hold_out is not None and not (isinstance(hold_out, int) and hold_out > 1):
            raise InputError(
                f"hold_out={hold_out!r} is not valid. Use an integer above 1, such as 5 to hold "
                "out a fifth."
            )
        self.hold_out = hold_out
        super().__init__(*args, **kwargs)

    def load_data_list(self) -> list[dict]:
        """Return the data info of each image, in the order of the split's list."""
        root = Path(self.data_root)
        image_files = list_image_files(require_directory(root, "FullDataSet/AllImages"))
        label_directory = require_directory(root, "FullDataSet/Annotations")
        label_files = FileIndex(label_directory, "label file", (".xml",))
        builders = [
            (name, AnnotationBuilder(label_files[name])) for name in self._read_image_names(root)
        ]
        class_name = self.metainfo["classes"][0]
        for _, builder in builders:
            read_xml(builder, class_name)
        return [
            self._convert_labels(image_files[name], builder.labels) for name, builder in builders
        ]

    def _read_image_names(self, root: Path) -> list[str]:
        list_files = FileIndex(require_directory(root, "ImageSets"), "image list", (".txt",))
        split = self.split
        if split == "train" and split not in list_files and "trainval" in list_files:
            log_warning(f"{root} has no train list; using trainval.")
            split = "trainval"
        names = list(filter(None, map(str.strip, read_lines(list_files[split]))))
        if not self.hold_out:
            return names
        return [
            name
            for index, name in enumerate(names)
            if (index % self.hold_out == 0) == self.test_mode
        ]
