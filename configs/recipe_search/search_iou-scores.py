_base_ = "search_iou-loss.py"

loss = dict(_delete_=True, type="mmdet.QualityFocalLoss", use_sigmoid=True)
model = dict(bbox_head=dict(loss_cls=loss))
