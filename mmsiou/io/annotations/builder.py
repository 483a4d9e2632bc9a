"""The validation that all label formats share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from ...errors import InputError
from ...ops.formulas import ROUNDING_TOLERANCE
from ...structures.classes import build_class_index
from ...structures.labels import Label
from ...utils.messages import find_nearest_name

MAX_OBJECTS = 200_000  # per image; the maximum in DOTA-v1.0 is 1,939


class AnnotationBuilder:
    """Validates and collects the objects of one label file.

    Args:
        path: The label file.
        classes: The allowed class names, or None to allow any.

    Attributes:
        labels: The objects added so far.
        location: The last argument of `locate_errors`.
        unknown_class_hint: The fix that the error for an unknown class suggests.
    """

    def __init__(self, path: Path, classes: Sequence[str] | None = None) -> None:
        self.path, self.classes = path, classes
        self.labels: list[Label] = []
        self.location = ""
        self.unknown_class_hint = "Correct it, or add it to the list of classes."
        self._class_index = build_class_index(tuple(classes or ()))

    def locate_errors(self, location: str) -> Self:
        """Return a context manager that prefixes an `InputError` with the path and `location`."""
        # Not a @contextmanager, which would be slower: this runs once per object.
        self.location = location
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, InputError):
            raise InputError(f"{self.path}, {self.location}: {error}") from None

    def has_class(self, name: str) -> bool:
        """Return whether `classes` is set and includes `name`, ignoring letter case."""
        return self.classes is not None and self._class_index[name] >= 0

    def add_label(self, qbox: list[float], class_name: str, difficulty: int = 0) -> None:
        """Append an object, with its class name spelled as in `classes`. See `Label`.

        Raises:
            InputError: If the class is blank or unknown, the qbox intersects itself, or the file
                has more than `MAX_OBJECTS` objects.
        """
        if not (class_name := " ".join(class_name.split())):
            raise InputError("the object has no class name. Add one.")
        if self.classes is not None:
            if (class_id := self._class_index[class_name]) < 0:
                nearest_name = find_nearest_name(class_name[:80], self.classes)
                raise InputError(
                    f"class {class_name[:80]!r} is unknown; the nearest is {nearest_name!r}. "
                    f"{self.unknown_class_hint}"
                )
            class_name = self.classes[class_id]
        if _is_self_intersecting(qbox):
            raise InputError("the polygon intersects itself. List its vertices in order around it.")
        if len(self.labels) == MAX_OBJECTS:
            raise InputError(f"the limit is {MAX_OBJECTS:,} objects per image. Split the image.")
        self.labels.append(Label(qbox, class_name, difficulty))


def _is_self_intersecting(qbox: list[float]) -> bool:
    """Test whether both pairs of opposite vertices turn in opposite directions.

    In a concave quadrilateral only one pair does.
    """
    ax, ay, bx, by, cx, cy, dx, dy = qbox
    cross_a = (ax - dx) * (by - ay) - (ay - dy) * (bx - ax)
    cross_b = (bx - ax) * (cy - by) - (by - ay) * (cx - bx)
    cross_c = (cx - bx) * (dy - cy) - (cy - by) * (dx - cx)
    cross_d = (dx - cx) * (ay - dy) - (dy - cy) * (ax - dx)
    return cross_a * cross_c < -ROUNDING_TOLERANCE and cross_b * cross_d < -ROUNDING_TOLERANCE
