"""Draws boxes and text on images, and arranges images in a grid."""

from collections.abc import Sequence

from PIL import Image, ImageDraw

from ..structures.instances import ImageDetections, ImageGroundTruth

type Color = str | tuple[int, ...]  # a Pillow color name, RGB or RGBA

PANEL_SCALE = 2
PANEL_MIN_SCORE = 0.3
GRID_GAP = 6  # pixels
MARKER_RADIUS = 4  # pixels


def draw_box(
    canvas: ImageDraw.ImageDraw, box: list[float], color: Color, width: int = 1, inset: bool = False
) -> None:
    """Draw the edges of one box.

    Args:
        canvas: The drawing context of the image.
        box: An hbox (x1, y1, x2, y2) or a qbox (x1, y1, ..., x4, y4), in pixels of the image.
        color: The line color.
        width: The line width in pixels.
        inset: Whether a qbox's line lies inside its edges instead of being centered on them.
            An hbox's line always lies inside.
    """
    if len(box) == 4:
        canvas.rectangle(box, outline=color, width=width)
    elif inset:
        canvas.polygon(box, outline=color, width=width)
    else:
        canvas.line(box + box[:2], color, width)


def draw_center_marker(canvas: ImageDraw.ImageDraw, box: list[float], color: Color) -> None:
    """Draw a dot with a black border at the center of `box`, an hbox or a qbox in pixels."""
    x, y = (sum(coordinates) / len(coordinates) for coordinates in (box[::2], box[1::2]))
    bounds = x - MARKER_RADIUS, y - MARKER_RADIUS, x + MARKER_RADIUS, y + MARKER_RADIUS
    canvas.ellipse(bounds, color, "black")


def draw_caption(
    canvas: ImageDraw.ImageDraw,
    position: tuple[int, int],
    text: str,
    color: Color = "white",
    font_size: int = 18,
) -> None:
    """Draw `text` with a black border. `position` is its top-left (x, y) in pixels."""
    canvas.text(position, text, color, font_size=font_size, stroke_width=2, stroke_fill="black")


def draw_detection_panel(
    detections: ImageDetections, ground_truth: ImageGroundTruth, title: str = ""
) -> Image.Image:
    """Draw one image's ground truth in white and its detections in orange.

    Args:
        detections: Those with a score below `PANEL_MIN_SCORE` are omitted.
        ground_truth: Also gives the path of the image file.
        title: If not empty, the image gets a caption with the numbers of boxes, and each
            detection gets a center marker, which distinguishes boxes that nearly coincide.

    Returns:
        The RGB image, enlarged by `PANEL_SCALE`.
    """
    with Image.open(ground_truth.image_path) as source:
        size = source.width * PANEL_SCALE, source.height * PANEL_SCALE
        image = source.convert("RGB").resize(size)
    canvas = ImageDraw.Draw(image)
    for qbox in (ground_truth.qboxes * PANEL_SCALE).tolist():
        draw_box(canvas, qbox, "white")
    detected_qboxes = detections.qboxes[detections.scores >= PANEL_MIN_SCORE]
    for qbox in (detected_qboxes * PANEL_SCALE).tolist():
        draw_box(canvas, qbox, "orange", width=2)
        if title:
            draw_center_marker(canvas, qbox, "orange")
    if title:
        caption = f"{title}: {len(detected_qboxes)} detected, {len(ground_truth.qboxes)} labeled"
        draw_caption(canvas, (6, 4), caption)
    return image


def make_image_grid(images: Sequence[Image.Image], columns: int) -> Image.Image:
    """Return a grid of equally sized `images` in row-major order, with white gaps between them."""
    cell_width, cell_height = images[0].width + GRID_GAP, images[0].height + GRID_GAP
    row_count = -(-len(images) // columns)
    size = columns * cell_width - GRID_GAP, row_count * cell_height - GRID_GAP
    grid = Image.new("RGB", size, "white")
    for index, image in enumerate(images):
        grid.paste(image, (index % columns * cell_width, index // columns * cell_height))
    return grid
