_base_ = "retinanet-h_r50_siou_dota.py"

# `mmsiou calibrate` matched the assigner's thresholds to `iou_thresholds`, using the labels of
# DOTA-v1.0 trainval.
iou_thresholds = (0.5, 0.4)
model = dict(train_cfg=dict(assigner=dict(pos_iou_thr=0.568, neg_iou_thr=0.45)))
