"""The definitions, restated slowly with shapely and plain loops. Shares no code with mmsiou."""

import math

import numpy as np
import shapely
from shapely import affinity

OVERLAPS = ["siou", "iou", "giou", "diou", "ciou", "skew"]


def make_polygon(row):
    row = [float(value) for value in row]
    if len(row) == 8:
        return shapely.Polygon(np.reshape(row, (4, 2)))
    if len(row) == 4:
        return shapely.box(*row)
    cx, cy, w, h, angle = row
    axis_aligned = shapely.box(-w / 2, -h / 2, w / 2, h / 2)
    return affinity.translate(
        affinity.rotate(axis_aligned, angle, (0, 0), use_radians=True), cx, cy
    )


def compute_iou(a, b):
    common = a.intersection(b).area
    return common and common / (a.area + b.area - common)


def compute_overlap(shape, box, overlap):
    """The unclamped overlap, and the common area that it rests on."""
    envelope = shape.envelope
    inside, common = shape.intersection(box).area, envelope.intersection(box).area
    if overlap == "siou":
        return inside and 1 / (shape.area / inside + box.area / common - 1), inside
    if overlap == "skew":
        return compute_iou(shape, box), inside
    value = plain = compute_iou(envelope, box)
    hull = envelope.union(box).envelope
    if overlap == "giou":
        value -= 1 - envelope.union(box).area / hull.area
    if overlap in ("diou", "ciou"):
        value -= (envelope.centroid.distance(box.centroid) / math.hypot(*_get_size(hull))) ** 2
    if overlap == "ciou":
        v = 4 / math.pi**2 * (math.atan2(*_get_size(envelope)) - math.atan2(*_get_size(box))) ** 2
        value -= v and v * v / (1 - plain + v)
    return value, common


def _get_size(box):
    x1, y1, x2, y2 = box.bounds
    return x2 - x1, y2 - y1


def compute_penalty(rectangle, box, constraint, lam):
    a, b, c, _, _ = np.array(rectangle.exterior.coords)
    shift = np.reshape(box.bounds, (2, 2)).mean(0) - (a + c) / 2
    u, v = (2 * abs(shift @ side) / (side @ side) for side in (b - a, c - b))
    if constraint == "hard":
        return float(max(u, v) >= lam)
    return max(0, u - lam) + max(0, v - lam) if constraint == "soft" else 0


def _compute_matrix(objects, candidates, value):
    boxes = [make_polygon(row) for row in candidates]
    matrix = np.zeros((len(objects), len(boxes)))
    for g, row in enumerate(objects):
        shape = make_polygon(row)
        rectangle = shapely.oriented_envelope(shape) if len(row) == 8 else shape
        matrix[g] = [value(shape, rectangle, box) for box in boxes]
    return matrix


def compute_scores(objects, candidates, overlap="siou", constraint=None, lam=1.0):
    def score(shape, rectangle, box):
        value, _ = compute_overlap(shape, box, overlap)
        return value > 0 and max(0, value - compute_penalty(rectangle, box, constraint, lam))

    return _compute_matrix(objects, candidates, score)


def compute_fallback_ranks(objects, candidates, overlap, lam):
    def rank(shape, rectangle, box):
        value, area = compute_overlap(shape, box, overlap)
        return value - compute_penalty(rectangle, box, "soft", lam) if area > 1e-9 else -np.inf

    return _compute_matrix(objects, candidates, rank)


def assign(objects, candidates, metric, rules, ignore_regions=()):
    """Each candidate's object number and best score, by the dense rules."""
    matrix = compute_scores(objects, candidates, metric.overlap, metric.constraint, metric.lam)
    matrix = matrix.astype(np.float32)
    ignored = np.zeros(len(candidates), bool)
    for region in ignore_regions if rules.ignore_iof_thr > 0 else ():
        envelope = make_polygon(region).envelope
        for n, box in enumerate(map(make_polygon, candidates)):
            denominator = box if rules.ignore_wrt_candidates else envelope
            ignored[n] |= box.intersection(envelope).area / denominator.area > rules.ignore_iof_thr
    matrix[:, ignored] = -1
    best = matrix.max(0)
    band = rules.neg_iou_thr
    low, high = band if isinstance(band, list | tuple) else (0, band)
    gt_inds = np.where((best >= low) & (best < high), 0, -1)
    gt_inds = np.where((best >= rules.pos_iou_thr) & (best > 0), matrix.argmax(0) + 1, gt_inds)
    for g, row in enumerate(matrix if rules.match_low_quality else []):
        if row.max() > 0 and row.max() >= rules.min_pos_iou:
            ties = np.flatnonzero((row >= row.max() - 1e-5) & (row > 0))
            gt_inds[ties if rules.gt_max_assign_all else ties[0]] = g + 1
        elif rules.min_pos_iou == 0:
            (ranks,) = compute_fallback_ranks(
                objects[g : g + 1], candidates, metric.overlap, metric.lam
            )
            ranks[ignored] = -np.inf
            if ranks.max() > -np.inf:
                gt_inds[np.argmax(ranks >= ranks.max() - 1e-5)] = g + 1
    return gt_inds, best


def nms(boxes, scores, threshold, labels, densities=0):
    shapes, kept = [make_polygon(box) for box in boxes], []
    limits = np.maximum(np.full(len(boxes), threshold), densities)
    for i in sorted(range(len(boxes)), key=lambda i: -scores[i]):
        if not any(
            labels[k] == labels[i] and compute_iou(shapes[k], shapes[i]) > limits[k] for k in kept
        ):
            kept.append(i)
    return kept


def compute_pixel_iou(a, b):
    """Of two shapes' envelopes, counting both end pixels."""
    return compute_iou(*(shapely.box(*np.add(item.bounds, (0, 0, 1, 1))) for item in (a, b)))


def compute_ap(detections, objects, threshold, overlap=compute_iou):
    """VOC07 AP of one class, from (scene, score, corners) and (scene, difficult, corners)."""
    matched, true_positives = set(), []
    for scene, _, corners in sorted(detections, key=lambda row: -row[1]):
        ious = [
            overlap(make_polygon(corners), make_polygon(c)) * (s == scene) for s, _, c in objects
        ]
        best = int(np.argmax(ious))
        if ious[best] <= threshold:
            true_positives.append(False)
        elif not objects[best][1]:
            true_positives.append(best not in matched)
            matched.add(best)
    count = sum(not difficult for _, difficult, _ in objects)
    points = [
        (sum(true_positives[:n]) / count, sum(true_positives[:n]) / n)
        for n in range(1, len(true_positives) + 1)
    ]
    grid = np.arange(0, 1.1, 0.1)
    return np.mean([max([p for r, p in points if r >= level], default=0) for level in grid])


def feature_nms(boxes, scores, embeddings, labels, n1, n2, threshold):
    shapes, kept = [make_polygon(box) for box in boxes], []
    for p in sorted(range(len(boxes)), key=lambda i: -scores[i]):
        is_duplicate = False
        for d in (k for k in kept if labels[k] == labels[p]):
            overlap = compute_iou(shapes[p], shapes[d])
            if overlap > n2 or (
                overlap > n1 and math.dist(embeddings[p], embeddings[d]) < threshold
            ):
                is_duplicate = True
        if not is_duplicate:
            kept.append(p)
    return kept


def soft_nms(boxes, scores, sigma, labels, min_score):
    shapes, remaining, kept = [make_polygon(box) for box in boxes], dict(enumerate(scores)), {}
    while remaining := {i: score for i, score in remaining.items() if score >= min_score}:
        best = max(remaining, key=remaining.get)
        kept[best] = remaining.pop(best)
        for i in (i for i in remaining if labels[i] == labels[best]):
            remaining[i] *= math.exp(-(compute_iou(shapes[best], shapes[i]) ** 2) / sigma)
    return kept
