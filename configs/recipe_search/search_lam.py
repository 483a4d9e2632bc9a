_base_ = "search_iou-loss.py"

model = dict(train_cfg=dict(assigner=dict(lam=0.5)))
