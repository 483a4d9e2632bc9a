_base_ = "retinanet-h_r50_iou_dota.py"

model = dict(bbox_head=dict(anchor_generator=dict(scales_per_octave=1)))
