_base_ = "fr-o_r50_siou-sc_hrsc.py"

from mmsiou import get_transform

model = dict(backbone=dict(depth=101, init_cfg=dict(checkpoint="timm/resnet101.tv_in1k")))

train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
get_transform(train_pipeline, "RandomChoiceResize").update(
    scales=[(size, size) for size in (672, 736, 800, 864, 928)]
)
get_transform(test_pipeline, "Resize").update(scale=(800, 800))
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
