# The most accurate tiny RetinaNet-H: constrained-SIoU assignment, the rotated IoU loss and 320 px
# inputs. It trains on all of trainval.
_base_ = "retinanet-h_tiny_siou-sc_hrsc.py"

from mmsiou import get_transform

loss = dict(_delete_=True, type="mmsiou.RotatedIoULoss", loss_weight=2)
model = dict(bbox_head=dict(reg_decoded_bbox=True, loss_bbox=loss))

train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
get_transform(train_pipeline, "RandomChoiceResize").update(scales=[(288, 288), (320, 320)])
get_transform(test_pipeline, "Resize").update(scale=(320, 320))
train_dataloader = dict(dataset=dict(split="trainval", hold_out=None, pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(hold_out=None, pipeline=test_pipeline))
