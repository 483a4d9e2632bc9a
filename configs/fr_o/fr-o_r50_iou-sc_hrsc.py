_base_ = "fr-o_r50_iou_hrsc.py"

metric = dict(overlap="iou", constraint="soft", lam=1.0)
model = dict(train_cfg=dict(rpn=dict(assigner=metric), rcnn=dict(assigner=metric)))
