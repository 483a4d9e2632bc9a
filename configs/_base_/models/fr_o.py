# FR-O: Faster R-CNN whose second stage regresses rotated boxes from horizontal proposals.
_base_ = "resnet50_fpn.py"

model = dict(
    type="mmsiou.FasterRCNN",
    rpn_head=dict(
        type="mmsiou.RPNHead",
        in_channels=256,
        feat_channels=256,
        anchor_generator=dict(
            type="mmdet.AnchorGenerator",
            scales=[8],
            ratios=[0.5, 1.0, 2.0],
            strides=[4, 8, 16, 32, 64],
            use_box_type=True,
        ),
        bbox_coder=dict(type="DeltaXYWHHBBoxCoder", use_box_type=True),
        loss_cls=dict(type="mmsiou.CrossEntropyLoss", use_sigmoid=True),
        loss_bbox=dict(type="mmsiou.SmoothL1Loss", beta=1 / 9),
    ),
    roi_head=dict(
        type="mmsiou.StandardRoIHead",
        bbox_roi_extractor=dict(
            type="mmsiou.SingleRoIExtractor",
            roi_layer=dict(type="RoIAlign", output_size=7, sampling_ratio=2),
            out_channels=256,
            featmap_strides=[4, 8, 16, 32],
        ),
        bbox_head=dict(
            type="mmsiou.Shared2FCBBoxHead",
            num_classes=15,
            in_channels=256,
            fc_out_channels=1024,
            roi_feat_size=7,
            predict_box_type="rbox",
            reg_class_agnostic=False,
            reg_predictor_cfg=dict(type="mmdet.Linear"),
            cls_predictor_cfg=dict(type="mmdet.Linear"),
            bbox_coder=dict(
                type="DeltaXYWHTHBBoxCoder",
                angle_version="le90",
                norm_factor=2,
                edge_swap=True,
                target_stds=(0.1, 0.1, 0.2, 0.2, 0.1),
            ),
            loss_cls=dict(type="mmsiou.CrossEntropyLoss"),
            loss_bbox=dict(type="mmsiou.SmoothL1Loss", beta=1.0),
        ),
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(
                type="mmsiou.ConstrainedSIoUAssigner",
                pos_iou_thr=0.7,
                neg_iou_thr=0.3,
                min_pos_iou=0.3,
                overlap="iou",
                constraint=None,
            ),
            sampler=dict(
                type="mmdet.RandomSampler", num=256, pos_fraction=0.5, add_gt_as_proposals=False
            ),
            allowed_border=0,
            pos_weight=-1,
        ),
        rpn_proposal=dict(
            nms_pre=2000,
            max_per_img=2000,
            nms=dict(type="mmsiou.NMS", iou_threshold=0.7),
            min_bbox_size=0,
        ),
        rcnn=dict(
            assigner=dict(
                type="mmsiou.ConstrainedSIoUAssigner",
                pos_iou_thr=0.5,
                neg_iou_thr=0.5,
                min_pos_iou=0.5,
                overlap="iou",
                constraint=None,
            ),
            sampler=dict(
                type="mmdet.RandomSampler", num=512, pos_fraction=0.25, add_gt_as_proposals=True
            ),
            pos_weight=-1,
        ),
    ),
    test_cfg=dict(
        rpn=dict(
            nms_pre=2000,
            max_per_img=2000,
            nms=dict(type="mmsiou.NMS", iou_threshold=0.7),
            min_bbox_size=0,
        ),
        rcnn=dict(score_thr=0.05, nms=dict(type="mmsiou.NMS", iou_threshold=0.1), max_per_img=2000),
    ),
)
