"""Runs a detector on image files, and writes the detections to one output."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import InputError
from ..io.layouts import IMAGE_SUFFIXES
from ..utils.atomic import replace_atomically
from ..utils.messages import get_first_line
from ..utils.progress import show_progress_bar
from .arguments import normalize_options

if TYPE_CHECKING:
    from ..inference import Prediction

_PREVIEW_SUFFIX = ".preview.jpg"


class PredictionResult(NamedTuple):
    """A prediction for each readable image, in order, and the error message of each other one."""

    predictions: "list[Prediction]"
    failures: dict[Path, str]


def predict(
    config: str | Path | None,
    checkpoint: str | Path,
    images: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    overwrite: bool = False,
    show: bool = False,
    options: Mapping[str, Any] | None = None,
    on_prediction: "Callable[[Prediction], None]" = lambda prediction: None,
    on_failure: Callable[[str], None] = lambda message: None,
    **predictor_settings: Any,
) -> PredictionResult:
    """Detect objects in image files of any size and write them, as `mmsiou predict` does.

    An image with an error does not raise: it is skipped, and listed in the result's `failures`.
    If every image fails, `out` is not written. For arrays, use `mmsiou.inference.Predictor`.

    Args:
        config: A config file, the name of a built-in config, or None for the checkpoint's.
        checkpoint: The trained weights.
        images: One or more image files or directories of images.
        out: A `.geojson`, `.gpkg`, `.csv` or `.txt` file, or a directory for DOTA's Task files.
        overwrite: Replace existing results in `out`.
        show: Also write `OUT.IMAGE.preview.jpg` for each image.
        options: Config overrides by dotted key, as in `--cfg-options`.
        on_prediction: Called with each image's prediction, as soon as it is complete.
        on_failure: Called with the error message of each image that fails.
        **predictor_settings: For `mmsiou.inference.Predictor`: `score_thr`, `scales`,
            `resolution`, `overlap`, `bands`, `value_range`, `normalization`, `batch_size` and
            `device`.

    Returns:
        The predictions, without previews, and the failures.
    """
    image_paths = _list_images([images] if isinstance(images, str | Path) else images)
    output_path = Path(out)

    from ..inference import Predictor, writers  # after the check of the paths: it takes seconds

    writers.check_output(output_path, image_paths, overwrite)
    predictor = Predictor(
        config, checkpoint, options=normalize_options(options), **predictor_settings
    )
    result, stem_counts = PredictionResult([], {}), Counter[str]()
    for index, image_path in enumerate(image_paths):
        title = f"Image {index + 1} of {len(image_paths)}"
        try:
            with show_progress_bar(title, transient=True) as update_progress:
                prediction = predictor(image_path, preview=show, show_progress=update_progress)
        except Exception as error:  # no error in one image may discard the other images' results
            message = str(error)
            if not isinstance(error, InputError):
                message = (
                    f"{image_path} failed with {type(error).__name__}: {get_first_line(error)}"
                )
            result.failures[image_path] = message
            on_failure(message)
            continue
        on_prediction(prediction)
        if prediction.preview:
            stem = image_path.stem
            stem_counts[stem] += 1
            name = stem if stem_counts[stem] == 1 else f"{stem}-{stem_counts[stem]}"
            preview_path = output_path.with_name(f"{output_path.stem}.{name}{_PREVIEW_SUFFIX}")
            with replace_atomically(preview_path, is_reproducible=True) as temporary_path:
                prediction.preview.save(temporary_path, "JPEG", quality=92, subsampling=0)
            prediction = replace(prediction, preview=None)  # frees its pixels
        result.predictions.append(prediction)
    if result.predictions:
        writers.write_predictions(result.predictions, output_path)
    return result


def _list_images(paths: Iterable[str | Path]) -> list[Path]:
    """Expand directories to their image files, and remove paths that resolve to the same file."""
    image_paths = []
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path} does not exist. Pass an image, or a directory of images.")
        files = sorted(filter(_is_input_image, path.iterdir())) if path.is_dir() else [path]
        if not files:
            raise InputError(
                f"{path} holds no TIFF, PNG, JPEG or BMP file. Pass a directory of images."
            )
        image_paths += files
    if not image_paths:
        raise InputError("images is empty. Pass an image, or a directory of images.")
    return list({path.resolve(): path for path in image_paths}.values())


def _is_input_image(path: Path) -> bool:
    is_excluded = path.name.startswith(".") or path.name.endswith(_PREVIEW_SUFFIX)
    return path.suffix.lower() in IMAGE_SUFFIXES and not is_excluded
