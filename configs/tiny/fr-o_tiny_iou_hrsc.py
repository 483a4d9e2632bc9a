_base_ = ["../_base_/models/fr_o.py", "../_base_/hrsc_tiny.py"]

proposals = dict(nms_pre=300, max_per_img=300)
model = dict(
    backbone=_base_.tiny_backbone,
    neck=dict(_base_.tiny_neck, start_level=1, num_outs=3),
    rpn_head=dict(
        in_channels=64, feat_channels=64, anchor_generator=dict(scales=[4], strides=[8, 16, 32])
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=64, featmap_strides=[8, 16]),
        bbox_head=dict(num_classes=1, in_channels=64, fc_out_channels=256),
    ),
    train_cfg=dict(rpn_proposal=proposals, rcnn=dict(sampler=dict(num=128))),
    test_cfg=dict(rpn=proposals),
)
