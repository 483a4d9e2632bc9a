_base_ = "retinanet-h_r50_iou_1scale_dota.py"

model = dict(train_cfg=dict(assigner=dict(overlap="siou", constraint="hard", lam=1.0)))
