_base_ = "retinanet-h_r50_iou_dota.py"

# The paper's lambda for three anchor scales on DOTA.
model = dict(train_cfg=dict(assigner=dict(overlap="iou", constraint="hard", lam=0.7)))
