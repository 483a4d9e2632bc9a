_base_ = "retinanet-h_tiny_iou_hrsc.py"

model = dict(train_cfg=dict(assigner=dict(overlap="siou", constraint="hard", lam=1.0)))
