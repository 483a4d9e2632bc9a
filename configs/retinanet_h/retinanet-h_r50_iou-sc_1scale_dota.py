_base_ = "retinanet-h_r50_iou_1scale_dota.py"

model = dict(train_cfg=dict(assigner=dict(overlap="iou", constraint="soft", lam=1.0)))
