# A small RetinaNet-H that trains on two CPU cores. It is not one of the paper's recipes.
_base_ = [
    "../_base_/models/retinanet_h.py",
    "../_base_/datasets/hrsc.py",
    "../_base_/schedules/schedule_16e_adamw.py",
    "../_base_/default_runtime.py",
]

from mmsiou import get_transform

norm_cfg = dict(type="GN", num_groups=16)
model = dict(
    data_preprocessor=dict(pad_to_square=True),
    backbone=dict(depth=18, init_cfg=dict(checkpoint="timm/resnet18.tv_in1k")),
    neck=dict(
        in_channels=[64, 128, 256, 512],
        out_channels=64,
        add_extra_convs="on_output",
        norm_cfg=norm_cfg,
    ),
    bbox_head=dict(
        num_classes=1, in_channels=64, feat_channels=64, stacked_convs=3, norm_cfg=norm_cfg
    ),
)

train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
get_transform(train_pipeline, "RandomChoiceResize").update(
    scales=[(size, size) for size in (288, 320)]
)
get_transform(test_pipeline, "Resize").update(scale=(320, 320))
train_dataloader = dict(batch_size=4, num_workers=1, dataset=dict(pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(num_workers=1, dataset=dict(pipeline=test_pipeline))
