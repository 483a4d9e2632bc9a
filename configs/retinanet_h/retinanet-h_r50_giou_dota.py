_base_ = "retinanet-h_r50_iou_dota.py"

model = dict(train_cfg=dict(assigner=dict(overlap="giou")))
