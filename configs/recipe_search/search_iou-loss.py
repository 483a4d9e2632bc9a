_base_ = "search_base.py"

loss = dict(_delete_=True, type="mmsiou.RotatedIoULoss", loss_weight=2)
model = dict(bbox_head=dict(reg_decoded_bbox=True, loss_bbox=loss))
