_base_ = ["../_base_/models/retinanet_h.py", "../_base_/hrsc_tiny.py"]

model = dict(
    backbone=_base_.tiny_backbone,
    neck=dict(_base_.tiny_neck, add_extra_convs="on_output"),
    bbox_head=dict(
        num_classes=1,
        in_channels=64,
        feat_channels=64,
        stacked_convs=2,
        norm_cfg=_base_.tiny_neck.norm_cfg,
        anchor_generator=dict(strides=[8, 16, 32, 64]),
    ),
)
