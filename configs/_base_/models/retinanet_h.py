# RetinaNet-H: RetinaNet that regresses rotated boxes from horizontal anchors.
_base_ = "resnet50_fpn.py"

model = dict(
    type="mmsiou.RetinaNet",
    neck=dict(start_level=1, add_extra_convs="on_input"),
    bbox_head=dict(
        type="mmsiou.RetinaHead",
        num_classes=15,
        in_channels=256,
        feat_channels=256,
        stacked_convs=4,
        anchor_generator=dict(
            type="FakeRotatedAnchorGenerator",
            # Every anchor keeps angle 0. Under "le90", rounding would rotate some square anchors
            # by 90 degrees, which swaps their width and height regression channels.
            angle_version=None,
            octave_base_scale=4,
            scales_per_octave=3,
            ratios=[0.5, 1.0, 2.0],
            strides=[8, 16, 32, 64, 128],
        ),
        bbox_coder=dict(
            type="DeltaXYWHTRBBoxCoder", angle_version="le90", edge_swap=True, proj_xy=True
        ),
        loss_cls=dict(type="mmsiou.FocalLoss", use_sigmoid=True, gamma=2.0, alpha=0.25),
        loss_bbox=dict(type="mmsiou.SmoothL1Loss", beta=0.11),
    ),
    train_cfg=dict(
        assigner=dict(
            type="mmsiou.ConstrainedSIoUAssigner",
            pos_iou_thr=0.5,
            neg_iou_thr=0.4,
            min_pos_iou=0,
            overlap="iou",
            constraint=None,
        ),
        sampler=dict(type="mmdet.PseudoSampler"),
        allowed_border=-1,
        pos_weight=-1,
    ),
    test_cfg=dict(
        nms_pre=2000,
        min_bbox_size=0,
        score_thr=0.05,
        nms=dict(type="mmsiou.NMS", iou_threshold=0.1),
        max_per_img=2000,
    ),
)
