# The data, schedule, backbone and neck of the tiny models, which train on two CPU cores.
_base_ = ["datasets/hrsc.py", "schedules/schedule_16e_adamw.py", "default_runtime.py"]

from mmsiou import get_transform

tiny_backbone = dict(
    depth=18,
    num_stages=3,
    strides=(1, 2, 2),
    dilations=(1, 1, 1),
    out_indices=(0, 1, 2),
    init_cfg=dict(checkpoint="timm/resnet18.tv_in1k"),
)
tiny_neck = dict(
    in_channels=[64, 128, 256], out_channels=64, num_outs=4, norm_cfg=dict(type="GN", num_groups=16)
)

train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
get_transform(train_pipeline, "RandomChoiceResize").update(scales=[(224, 224), (256, 256)])
get_transform(test_pipeline, "Resize").update(scale=(256, 256))
train_dataloader = dict(batch_size=4, num_workers=1, dataset=dict(pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(num_workers=1, dataset=dict(pipeline=test_pipeline))
