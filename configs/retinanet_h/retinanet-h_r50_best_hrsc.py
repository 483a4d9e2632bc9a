# The recommended recipe, which is not from the paper. docs/beyond.md explains its settings.
_base_ = "retinanet-h_r50_siou-sc_hrsc.py"

from mmsiou import get_transform

loss = dict(_delete_=True, type="mmsiou.RotatedIoULoss", loss_weight=2)
model = dict(bbox_head=dict(reg_decoded_bbox=True, loss_bbox=loss))

train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
get_transform(train_pipeline, "RandomChoiceResize").update(
    scales=[(size, size) for size in (672, 736, 800)]
)
get_transform(test_pipeline, "Resize").update(scale=(800, 800))
train_dataloader = dict(batch_size=4, dataset=dict(split="trainval", pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=test_pipeline))

auto_scale_lr = dict(base_batch_size=4)
optim_wrapper = dict(optimizer=dict(lr=0.005))
cosine = dict(type="CosineAnnealingLR", eta_min_ratio=0.01, convert_to_iter_based=True)
param_scheduler = [_base_.warm_up, cosine]
