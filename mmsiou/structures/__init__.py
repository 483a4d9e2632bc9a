"""Containers of boxes and labels, and the box conventions of the whole package.

Coordinates are in pixels. The origin is the top-left corner of the top-left pixel, x increases to
the right and y increases downward, so an image covers [0, width] × [0, height]. A box's width is
`x2 - x1`, with no added pixel. N boxes are an (N, box_dim) array in one of three formats:

    hbox  (N, 4)  `x1, y1, x2, y2`: the top-left and bottom-right corners of an axis-aligned box.
    rbox  (N, 5)  `cx, cy, w, h, angle`: a rotated rectangle. `angle` is in radians, and `w` lies
                  along `(cos(angle), sin(angle))`. Because y points down, a positive angle rotates
                  the box clockwise on the screen. Any angle is valid, so MMRotate's `le90`, `le135`
                  and `oc` ranges need no conversion.
    qbox  (N, 8)  `x1, y1, ..., x4, y4`: the vertices of a quadrilateral, in order around it in
                  either direction. It may be concave, but must not intersect itself.

The vertices of an rbox are ordered top-left, top-right, bottom-right, bottom-left of the box before
rotation. Every container in this package stores qboxes, since they can represent all three formats.
"""
