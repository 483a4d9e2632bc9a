"""Every geometric formula, written once for all back ends.

Each function takes float64 values and uses only arithmetic and the element-wise functions of `xp`.
`binding.bind_formulas` supplies `xp`, so the same source compiles with Numba and with Triton and
runs on broadcasting torch tensors and NumPy arrays. An `if` may test a setting, never a coordinate.
Results have the broadcast shape of the arguments.

Coordinates are in pixels and angles in radians. A rotated box (rbox) is (cx, cy, w, h, angle), with
w along (cos angle, sin angle). A ground-truth (gt) box is the `objects` of the public functions,
and a prior is their `candidates`. These tuples pass between functions:

    bbox         an input box, of which the first `box_dim` (4, 5 or 8) values are read
    hbox         (x1, y1, x2, y2), a horizontal box
    qbox         (x, y) of four vertices, in either winding order
    rectangle    (cx, cy, w, h, cos, sin)
    frame        (cx, cy, ux, uy, vx, vy): a center, and two axes divided by their half sizes
    gt_geometry  (qbox, enclosing hbox, frame, area) of a ground-truth box
    geometry     (enclosing hbox, area, rectangle) of a detection
"""

from __future__ import annotations

from typing import Any

xp: Any = None  # `bind_formulas` sets this in each back end's copy of the module
type Real = Any  # a scalar, a Triton block, a tensor or an array
type Bool = Any

# Overlap codes. The two IoFs (intersection over foreground) are for ignore regions.
SIOU, SKEW, IOU, GIOU, DIOU, CIOU, IOF_OF_PRIOR, IOF_OF_GT = range(8)
# Center constraint codes.
UNCONSTRAINED, SOFT, HARD = range(3)

TIE_TOLERANCE = 1e-5  # a score this close to a ground truth's maximum ties with it
AXIS_ALIGNMENT_TOLERANCE = 1e-3  # radians; covers a right angle stored in bfloat16
RIGHT_ANGLE = 1.5707963267948966
ANGLE_TOLERANCE = 1e-5  # radians, for a square; scaled by the aspect ratio
ROUNDING_TOLERANCE = 1e-9  # far above float64 noise, far below any real difference
EPSILON = 1e-12
MAX_COORDINATE = 2.0**100  # exact in float32 too


def _clamp_to_nonnegative(x: Real) -> Real:
    return xp.where(x > 0, x, 0.0)


def _clamp(x: Real, low: Real, high: Real) -> Real:
    return xp.minimum(xp.maximum(x, low), high)


def _divide_safely(numerator: Real, denominator: Real) -> Real:
    """Divide by 1 where `denominator` is 0, which keeps values and gradients finite."""
    return numerator / xp.where(denominator == 0, 1.0, denominator)


def _compute_min_max(a: Real, b: Real, c: Real, d: Real) -> tuple:
    return (
        xp.minimum(xp.minimum(a, b), xp.minimum(c, d)),
        xp.maximum(xp.maximum(a, b), xp.maximum(c, d)),
    )


def _compute_hbox_area(hbox: tuple) -> Real:
    return (hbox[2] - hbox[0]) * (hbox[3] - hbox[1])


def compute_center(hbox: tuple) -> tuple:
    """Return the center (x, y) of `hbox`."""
    return (hbox[0] + hbox[2]) * 0.5, (hbox[1] + hbox[3]) * 0.5


# Ground-truth boxes


def compute_vertices(cx: Real, cy: Real, w: Real, h: Real, cos: Real, sin: Real) -> tuple:
    """Return the qbox of a rectangle, from the vertex at (−w/2, −h/2) of its own axes."""
    wx, wy, hx, hy = 0.5 * w * cos, 0.5 * w * sin, -0.5 * h * sin, 0.5 * h * cos
    return (
        cx - wx - hx, cy - wy - hy,
        cx + wx - hx, cy + wy - hy,
        cx + wx + hx, cy + wy + hy,
        cx - wx + hx, cy - wy + hy,
    )  # fmt: skip


def compute_enclosing_hbox(qbox: tuple) -> tuple:
    """Return the smallest hbox that contains `qbox`."""
    x1, x2 = _compute_min_max(qbox[0], qbox[2], qbox[4], qbox[6])
    y1, y2 = _compute_min_max(qbox[1], qbox[3], qbox[5], qbox[7])
    return x1, y1, x2, y2


def compute_qbox_area(qbox: tuple) -> Real:
    """Return the unsigned area of a simple quadrilateral, in square pixels."""
    ax, ay, bx, by, cx, cy, dx, dy = qbox
    return 0.5 * xp.abs((cx - ax) * (dy - by) - (cy - ay) * (dx - bx))


def _build_frame(cx: Real, cy: Real, w: Real, h: Real, cos: Real, sin: Real) -> tuple:
    u_scale, v_scale = 2 / xp.where(w > EPSILON, w, EPSILON), 2 / xp.where(h > EPSILON, h, EPSILON)
    return cx, cy, cos * u_scale, sin * u_scale, -sin * v_scale, cos * v_scale


def _select_smaller_rectangle(rectangle: tuple, qbox: tuple, dx: Real, dy: Real) -> tuple:
    """Return the smaller of `rectangle` and the rectangle along (dx, dy) that encloses `qbox`."""
    squared_length = dx * dx + dy * dy
    length = xp.sqrt(xp.where(squared_length > 0, squared_length, 1.0))
    cos, sin = xp.where(squared_length > 0, dx / length, 1.0), dy / length
    ax, ay, bx, by, cx, cy, ex, ey = qbox
    u1, u2 = _compute_min_max(
        cos * ax + sin * ay, cos * bx + sin * by, cos * cx + sin * cy, cos * ex + sin * ey
    )
    v1, v2 = _compute_min_max(
        cos * ay - sin * ax, cos * by - sin * bx, cos * cy - sin * cx, cos * ey - sin * ex
    )
    u, v = compute_center((u1, v1, u2, v2))
    is_smaller = (u2 - u1) * (v2 - v1) < rectangle[2] * rectangle[3] * (1 - ROUNDING_TOLERANCE)
    return (
        xp.where(is_smaller, cos * u - sin * v, rectangle[0]),
        xp.where(is_smaller, sin * u + cos * v, rectangle[1]),
        xp.where(is_smaller, u2 - u1, rectangle[2]),
        xp.where(is_smaller, v2 - v1, rectangle[3]),
        xp.where(is_smaller, cos, rectangle[4]),
        xp.where(is_smaller, sin, rectangle[5]),
    )


def _convert_hbox_to_rectangle(hbox: tuple) -> tuple:
    cx, cy = compute_center(hbox)
    return cx, cy, hbox[2] - hbox[0], hbox[3] - hbox[1], cx * 0 + 1, cx * 0


def _build_qbox_geometry(qbox: tuple) -> tuple:
    ax, ay, bx, by, cx, cy, dx, dy = qbox
    hbox = compute_enclosing_hbox(qbox)
    # The minimum-area rectangle lies along an edge of the convex hull: an edge or a diagonal.
    rectangle = _convert_hbox_to_rectangle(hbox)
    rectangle = _select_smaller_rectangle(rectangle, qbox, bx - ax, by - ay)
    rectangle = _select_smaller_rectangle(rectangle, qbox, cx - bx, cy - by)
    rectangle = _select_smaller_rectangle(rectangle, qbox, dx - cx, dy - cy)
    rectangle = _select_smaller_rectangle(rectangle, qbox, ax - dx, ay - dy)
    rectangle = _select_smaller_rectangle(rectangle, qbox, cx - ax, cy - ay)
    rectangle = _select_smaller_rectangle(rectangle, qbox, dx - bx, dy - by)
    x, y, w, h, cos, sin = rectangle
    return qbox, hbox, _build_frame(x, y, w, h, cos, sin), compute_qbox_area(qbox)


def convert_rbox_to_rectangle(rbox: tuple) -> tuple:
    """Return the rectangle of a rotated box in any angle convention.

    Each convention rounds a right angle differently. It is snapped to the exact value, unless the
    box is so thin that this would change an overlap.
    """
    w, h, cos, sin = rbox[2], rbox[3], xp.cos(rbox[4]), xp.sin(rbox[4])
    tolerance = ANGLE_TOLERANCE * _divide_safely(xp.minimum(w, h), xp.maximum(w, h))
    cos = xp.where(xp.abs(cos) < tolerance, 0.0, cos)
    sin = xp.where(xp.abs(sin) < tolerance, 0.0, sin)
    return rbox[0], rbox[1], w, h, cos, sin


def build_gt_geometry(bbox: tuple, box_dim: int) -> tuple:
    """Return the gt_geometry of a box. A qbox gets the frame of its minimum-area rectangle."""
    if box_dim == 8:
        gt_geometry = _build_qbox_geometry(bbox)
    else:
        cx, cy, w, h, cos, sin = (
            convert_rbox_to_rectangle(bbox) if box_dim == 5 else _convert_hbox_to_rectangle(bbox)
        )
        qbox = compute_vertices(cx, cy, w, h, cos, sin)
        gt_geometry = (
            qbox,
            compute_enclosing_hbox(qbox),
            _build_frame(cx, cy, w, h, cos, sin),
            w * h,
        )
    return gt_geometry


def is_valid_bbox(bbox: tuple, box_dim: int) -> Bool:
    """Return whether `bbox` is finite and has no negative width or height."""
    l1_norm = xp.abs(bbox[0]) + xp.abs(bbox[1]) + xp.abs(bbox[2]) + xp.abs(bbox[3])
    if box_dim == 4:
        is_valid = (l1_norm < MAX_COORDINATE) & (bbox[2] >= bbox[0]) & (bbox[3] >= bbox[1])
    elif box_dim == 5:
        is_valid = (l1_norm + xp.abs(bbox[4]) < MAX_COORDINATE) & (bbox[2] >= 0) & (bbox[3] >= 0)
    else:
        is_valid = (
            l1_norm + xp.abs(bbox[4]) + xp.abs(bbox[5]) + xp.abs(bbox[6]) + xp.abs(bbox[7])
            < MAX_COORDINATE
        )
    return is_valid


# Priors


def _count_quarter_turns(angle: Real) -> Real:
    return xp.floor(angle * (1 / RIGHT_ANGLE) + 0.5)


def is_valid_prior(bbox: tuple, box_dim: int) -> Bool:
    """Return whether `bbox` is valid and axis-aligned."""
    is_valid = is_valid_bbox(bbox, box_dim)
    if box_dim == 5:
        is_valid = is_valid & (
            xp.abs(bbox[4] - _count_quarter_turns(bbox[4]) * RIGHT_ANGLE)
            <= AXIS_ALIGNMENT_TOLERANCE
        )
    return is_valid


def convert_prior_to_hbox(bbox: tuple, box_dim: int) -> tuple:
    """Return the hbox of a prior: an hbox, or an axis-aligned rbox in any angle convention."""
    if box_dim == 5:
        half_turns = _count_quarter_turns(bbox[4]) * 0.5
        is_width_along_x = half_turns == xp.floor(half_turns)
        dx = 0.5 * xp.where(is_width_along_x, bbox[2], bbox[3])
        dy = 0.5 * xp.where(is_width_along_x, bbox[3], bbox[2])
        hbox = bbox[0] - dx, bbox[1] - dy, bbox[0] + dx, bbox[1] + dy
    else:
        hbox = bbox[0], bbox[1], bbox[2], bbox[3]
    return hbox


# Areas


def _integrate_edge(ax: Real, ay: Real, bx: Real, by: Real, hbox: tuple) -> Real:
    """Return the integral of (clamp(x, x1, x2) − x1) dy along an edge, where y1 ≤ y ≤ y2."""
    x1, y1, x2, y2 = hbox
    slope = _divide_safely(bx - ax, by - ay)
    start_y, end_y = _clamp(ay, y1, y2), _clamp(by, y1, y2)
    start_x = ax - x1 + (start_y - ay) * slope
    end_x = bx - x1 + (end_y - by) * slope
    width = x2 - x1
    clamped_start = xp.minimum(_clamp_to_nonnegative(start_x), width)
    clamped_end = xp.minimum(_clamp_to_nonnegative(end_x), width)
    mean_x = 0.5 * (clamped_start + clamped_end)
    integral = (clamped_end - clamped_start) * mean_x + (
        xp.maximum(end_x, width) - xp.maximum(start_x, width)
    ) * width
    return xp.where(end_x == start_x, mean_x, _divide_safely(integral, end_x - start_x)) * (
        end_y - start_y
    )


def compute_clipped_area(qbox: tuple, hbox: tuple) -> Real:
    """Return the area of a simple quadrilateral's intersection with `hbox`, by Green's theorem."""
    ax, ay, bx, by, cx, cy, dx, dy = qbox
    area = xp.abs(
        _integrate_edge(ax, ay, bx, by, hbox)
        + _integrate_edge(bx, by, cx, cy, hbox)
        + _integrate_edge(cx, cy, dx, dy, hbox)
        + _integrate_edge(dx, dy, ax, ay, hbox)
    )
    # The four terms of a disjoint quadrilateral cancel only up to rounding error.
    return xp.where(area > EPSILON * _compute_hbox_area(hbox), area, 0.0)


def _build_edge(ax: Real, ay: Real, bx: Real, by: Real) -> tuple:
    return ax, ay, bx, _divide_safely(by - ay, bx - ax)


def _build_edges(qbox: tuple) -> tuple:
    ax, ay, bx, by, cx, cy, dx, dy = qbox
    return (
        _build_edge(ax, ay, bx, by), _build_edge(bx, by, cx, cy),
        _build_edge(cx, cy, dx, dy), _build_edge(dx, dy, ax, ay),
    )  # fmt: skip


def _sum_areas_between_edges(edge: tuple, other_edges: tuple) -> Real:
    """Return twice the areas between `edge` and four edges, signed by the edges' directions."""
    x, y, end_x, slope = edge
    min_x, max_x = xp.minimum(x, end_x), xp.maximum(x, end_x)
    total = 0.0
    for other_x, other_y, other_end_x, other_slope in other_edges:
        start, end = _clamp(other_x, min_x, max_x), _clamp(other_end_x, min_x, max_x)
        start_dy = y - other_y + (start - x) * slope - (start - other_x) * other_slope
        end_dy = start_dy + (end - start) * (slope - other_slope)
        height_sum = xp.abs(start_dy) + xp.abs(end_dy)
        # Edges that cross enclose two triangles, whose area is less than the trapezoid's.
        total += (end - start) * (
            height_sum + _divide_safely(2 * xp.minimum(start_dy * end_dy, 0.0), height_sum)
        )
    return xp.where(end_x < x, -total, total)


def compute_qbox_intersection(a: tuple, b: tuple) -> Real:
    """Return the intersection area of two simple quadrilaterals, in square pixels.

    A polygon is the signed sum of the trapezoids under its edges. Two trapezoids intersect in the
    area under the lower edge, (y + y' − |y − y'|) / 2. Summed over two closed polygons, all terms
    but the last cancel.
    """
    p, q, r, s = _build_edges(a)
    other_edges = _build_edges(b)
    area = 0.25 * xp.abs(
        _sum_areas_between_edges(p, other_edges)
        + _sum_areas_between_edges(q, other_edges)
        + _sum_areas_between_edges(r, other_edges)
        + _sum_areas_between_edges(s, other_edges)
    )
    min_area = xp.minimum(compute_qbox_area(a), compute_qbox_area(b))
    return xp.where(area > ROUNDING_TOLERANCE * min_area, xp.minimum(area, min_area), 0.0)


def _compute_hbox_intersection(a: tuple, b: tuple) -> Real:
    width = xp.minimum(a[2], b[2]) - xp.maximum(a[0], b[0])
    height = xp.minimum(a[3], b[3]) - xp.maximum(a[1], b[1])
    return _clamp_to_nonnegative(width) * _clamp_to_nonnegative(height)


def compute_iou(intersection: Real, area: Real, other_area: Real) -> Real:
    """Return the IoU of two shapes from their areas, or 0 if the union is empty."""
    return _divide_safely(intersection, area + other_area - intersection)


# Overlaps


def _compute_aspect_angle(hbox: tuple) -> Real:
    """Return atan(w / h) − π/4 to within 1e-8, by a continued fraction: Triton has no atan."""
    w, h = hbox[2] - hbox[0], hbox[3] - hbox[1]
    tangent = _divide_safely(w - h, w + h)
    denominator = tangent * 0 + 23
    for k in range(11, 0, -1):
        denominator = 2 * k - 1 + k * k * tangent * tangent / denominator
    return tangent / denominator


def _compute_hbox_overlap(a: tuple, b: tuple, intersection: Real, overlap: int) -> Real:
    """Return the IoU, GIoU, DIoU or CIoU of two hboxes, as the code `overlap` selects."""
    iou = compute_iou(intersection, _compute_hbox_area(a), _compute_hbox_area(b))
    enclosing_w = xp.maximum(a[2], b[2]) - xp.minimum(a[0], b[0])
    enclosing_h = xp.maximum(a[3], b[3]) - xp.minimum(a[1], b[1])
    value = iou
    if overlap == GIOU:
        union = _compute_hbox_area(a) + _compute_hbox_area(b) - intersection
        value = iou - _divide_safely(enclosing_w * enclosing_h - union, enclosing_w * enclosing_h)
    elif overlap != IOU:
        ax, ay = compute_center(a)
        bx, by = compute_center(b)
        squared_distance = (ax - bx) * (ax - bx) + (ay - by) * (ay - by)
        value = iou - _divide_safely(
            squared_distance, enclosing_w * enclosing_w + enclosing_h * enclosing_h
        )
        if overlap == CIOU:
            angle_difference = (_compute_aspect_angle(a) - _compute_aspect_angle(b)) / RIGHT_ANGLE
            aspect_penalty = angle_difference * angle_difference
            value = value - _divide_safely(
                aspect_penalty * aspect_penalty, 1 - iou + aspect_penalty
            )
    return value


def compute_overlap(gt_geometry: tuple, prior: tuple, overlap: int) -> tuple:
    """Compute the SIoU, or another overlap, of a ground-truth box and the hbox `prior`.

    For a ground-truth polygon O, its enclosing hbox A and a prior B:

        SIoU = 1 / (|O| / |O∩B| + |B| / |A∩B| − 1)

    SIoU is 1 if B = A, and equals the IoU if O is axis-aligned. SKEW is the IoU of O and B. All
    other codes of `overlap` compare A with B.

    Returns:
        The overlap, which GIoU, DIoU and CIoU can make negative, and the intersection area that it
        is based on: |O∩B| for SIOU and SKEW, otherwise |A∩B|.
    """
    qbox, gt_hbox, _, area = gt_geometry
    intersection = _compute_hbox_intersection(gt_hbox, prior)
    if overlap <= SKEW:
        qbox_intersection = xp.minimum(
            compute_clipped_area(qbox, prior), xp.minimum(area, intersection)
        )
        if overlap == SIOU:
            # The SIoU formula, over a common denominator.
            value = compute_iou(
                qbox_intersection * intersection,
                area * intersection,
                _compute_hbox_area(prior) * qbox_intersection,
            )
        else:
            value = compute_iou(qbox_intersection, area, _compute_hbox_area(prior))
        intersection = qbox_intersection
    elif overlap <= CIOU:
        value = _compute_hbox_overlap(gt_hbox, prior, intersection, overlap)
    else:
        value = _divide_safely(
            intersection, _compute_hbox_area(prior if overlap == IOF_OF_PRIOR else gt_hbox)
        )
    return value, intersection


def may_intersect(a: tuple, b: tuple) -> Bool:
    """Return whether the enclosing hboxes of two rectangles intersect. If not, the IoU is 0."""
    ax, ay, aw, ah, acos, asin = a
    bx, by, bw, bh, bcos, bsin = b
    width = aw * xp.abs(acos) + ah * xp.abs(asin) + bw * xp.abs(bcos) + bh * xp.abs(bsin)
    height = aw * xp.abs(asin) + ah * xp.abs(acos) + bw * xp.abs(bsin) + bh * xp.abs(bcos)
    return (2 * xp.abs(ax - bx) < width) & (2 * xp.abs(ay - by) < height)


def compute_rotated_iou(a: tuple, b: tuple) -> Real:
    """Return the IoU of two rectangles, computed in the frame where `b` is axis-aligned."""
    ax, ay, aw, ah, acos, asin = a
    bx, by, bw, bh, cos, sin = b
    dx, dy = ax - bx, ay - by
    x, y = cos * dx + sin * dy, cos * dy - sin * dx
    qbox = compute_vertices(x, y, aw, ah, acos * cos + asin * sin, asin * cos - acos * sin)
    intersection = compute_clipped_area(qbox, (-0.5 * bw, -0.5 * bh, 0.5 * bw, 0.5 * bh))
    intersection = xp.minimum(intersection, xp.minimum(aw * ah, bw * bh))
    return compute_iou(intersection, aw * ah, bw * bh)


def may_exceed_iou(a: tuple, a_area: Real, b: tuple, b_area: Real, threshold: Real) -> Bool:
    """Return False only if shapes with the hboxes `a` and `b` have an IoU ≤ `threshold`."""
    max_intersection = xp.minimum(_compute_hbox_intersection(a, b), xp.minimum(a_area, b_area))
    return max_intersection * (1 + threshold) > threshold * (a_area + b_area)


# Non-maximum suppression


def build_detection_geometry(bbox: tuple, box_dim: int) -> tuple:
    """Return the geometry of a detection whose `box_dim` is 4 or 5."""
    cx, cy, w, h, cos, sin = (
        convert_rbox_to_rectangle(bbox) if box_dim == 5 else _convert_hbox_to_rectangle(bbox)
    )
    if box_dim == 5:
        hbox = compute_enclosing_hbox(compute_vertices(cx, cy, w, h, cos, sin))
    else:
        hbox = bbox[0], bbox[1], bbox[2], bbox[3]
    return hbox, w * h, (cx, cy, w, h, cos, sin)


def compute_detection_iou(a: tuple, b: tuple, box_dim: int) -> Real:
    """Return the IoU of two detection geometries: rotated if `box_dim` is 5."""
    if box_dim == 5:
        iou = compute_rotated_iou(a[2], b[2])
    else:
        iou = compute_iou(_compute_hbox_intersection(a[0], b[0]), a[1], b[1])
    return iou


def compute_feature_nms_threshold(squared_distance: Real, thresholds: tuple) -> Real:
    """Apply the FeatureNMS rule: return the IoU above which two detections are duplicates.

    This function and `is_duplicate` leave a margin of `ROUNDING_TOLERANCE`, so that ties do not
    depend on a device's rounding.

    Args:
        squared_distance: The squared Euclidean distance between the two embeddings.
        thresholds: (n1, n2, distance_threshold).

    Returns:
        n1 if the distance is below distance_threshold, otherwise n2.
    """
    n1, n2, distance_threshold = thresholds
    is_close = squared_distance < distance_threshold * distance_threshold * (1 - ROUNDING_TOLERANCE)
    # Adding to a float64 zero sets the dtype: Triton would round bare scalars to float32.
    return xp.where(is_close, squared_distance * 0 + n1, squared_distance * 0 + n2)


def may_be_duplicate(a: tuple, b: tuple, iou_threshold: Real) -> Bool:
    """Return False only if `is_duplicate` does. Reads just the hboxes and areas."""
    return may_exceed_iou(a[0], a[1], b[0], b[1], iou_threshold) | (a[1] * 0 > iou_threshold)


def is_duplicate(a: tuple, b: tuple, iou_threshold: Real, box_dim: int) -> Bool:
    """Return whether the IoU of two detection geometries is strictly above `iou_threshold`."""
    return compute_detection_iou(a, b, box_dim) > iou_threshold + ROUNDING_TOLERANCE


# Assignment scores


def _compute_center_offsets(frame: tuple, hbox: tuple) -> tuple:
    """Return the distances of `hbox`'s center from `frame`'s along its axes, in half sizes."""
    cx, cy, ux, uy, vx, vy = frame
    x, y = compute_center(hbox)
    return xp.abs(ux * (x - cx) + uy * (y - cy)), xp.abs(vx * (x - cx) + vy * (y - cy))


def _compute_center_penalty(u: Real, v: Real, constraint: int, lam: Real) -> Real:
    """Return the center constraint's penalty for the offsets `u` and `v`, in half sizes."""
    if constraint == SOFT:
        penalty = _clamp_to_nonnegative(u - lam) + _clamp_to_nonnegative(v - lam)
    elif constraint == HARD:
        # A center at exactly `lam` is outside, regardless of rounding in u and v.
        penalty = xp.where(xp.maximum(u, v) >= lam - ROUNDING_TOLERANCE, 1.0, u * 0)
    else:
        penalty = u * 0
    return penalty


def compute_signed_score(
    gt_geometry: tuple, prior: tuple, overlap: int, constraint: int, lam: Real
) -> Real:
    """Return overlap − center penalty of a ground truth and the hbox `prior`, unclamped."""
    value, _ = compute_overlap(gt_geometry, prior, overlap)
    u, v = _compute_center_offsets(gt_geometry[2], prior)
    return value - _compute_center_penalty(u, v, constraint, lam)


def compute_score(
    gt_geometry: tuple, prior: tuple, overlap: int, constraint: int, lam: Real
) -> Real:
    """Return max(0, overlap − center penalty). With SIOU, this is constrained-SIoU."""
    return _clamp_to_nonnegative(compute_signed_score(gt_geometry, prior, overlap, constraint, lam))


def compute_fallback_score(gt_geometry: tuple, prior: tuple, overlap: int, lam: Real) -> Real:
    """Return the score that selects the fallback match of a ground truth whose scores are all 0.

    It is overlap − soft penalty, or −MAX_COORDINATE for a prior that does not intersect the box.
    """
    value, intersection = compute_overlap(gt_geometry, prior, overlap)
    u, v = _compute_center_offsets(gt_geometry[2], prior)
    return xp.where(
        intersection > 0, value - _compute_center_penalty(u, v, SOFT, lam), -MAX_COORDINATE
    )


def may_any_prior_score(
    gt_geometry: tuple, prior_bounds: tuple, center_bounds: tuple, constraint: int, lam: Real
) -> Bool:
    """Return False only if all priors score 0, given the hboxes around them and their centers."""
    _, gt_hbox, frame, _ = gt_geometry
    u, v = _compute_center_offsets(frame, center_bounds)
    half_w = 0.5 * (center_bounds[2] - center_bounds[0])
    half_h = 0.5 * (center_bounds[3] - center_bounds[1])
    min_u = u - xp.abs(frame[2]) * half_w - xp.abs(frame[3]) * half_h
    min_v = v - xp.abs(frame[4]) * half_w - xp.abs(frame[5]) * half_h
    return (_compute_hbox_intersection(gt_hbox, prior_bounds) > 0) & (
        _compute_center_penalty(min_u, min_v, constraint, lam) < 1
    )


def may_prior_score(gt_geometry: tuple, prior: tuple, constraint: int, lam: Real) -> Bool:
    """Return False only if `prior` scores 0. Its IoF in the gt's hbox bounds every overlap."""
    u, v = _compute_center_offsets(gt_geometry[2], prior)
    return _compute_hbox_intersection(gt_geometry[1], prior) > _compute_center_penalty(
        u, v, constraint, lam
    ) * _compute_hbox_area(prior)


def resolve_gt_index(
    max_overlap: Real, argmax_gt: Real, low_quality_gt: Real, thresholds: tuple
) -> Real:
    """Apply the rules of `MaxIoUAssigner` to one prior.

    Args:
        max_overlap: The prior's highest score, or −1 if it is ignored.
        argmax_gt: The 1-based index of the ground truth that gave `max_overlap`.
        low_quality_gt: The 1-based index of the prior's low-quality match; 0 or less for none.
        thresholds: `Rules.thresholds`.

    Returns:
        The 1-based index of the assigned ground truth, 0 for background, or −1 for ignored.
    """
    pos_iou_thr, neg_iou_min, neg_iou_max = thresholds
    unmatched_index = xp.where((max_overlap >= neg_iou_min) & (max_overlap < neg_iou_max), 0, -1)
    gt_index = xp.where(
        (max_overlap >= pos_iou_thr) & (max_overlap > 0), argmax_gt, unmatched_index
    )
    return xp.where(low_quality_gt > 0, low_quality_gt, gt_index)
