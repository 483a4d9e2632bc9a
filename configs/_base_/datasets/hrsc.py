# HRSC2016. Resizing keeps the aspect ratio. The long side is 416 px at test time.
data_root = "data/hrsc"

train_pipeline = [
    dict(type="mmdet.LoadImageFromFile"),
    dict(type="mmdet.LoadAnnotations", box_type="qbox"),
    dict(type="ConvertBoxType", box_type_mapping=dict(gt_bboxes="rbox")),
    dict(
        type="mmdet.RandomChoiceResize",
        scales=[(size, size) for size in (352, 384, 416, 448, 480)],
        resize_type="mmdet.Resize",
        keep_ratio=True,
        clip_object_border=False,
    ),
    dict(type="mmdet.PhotoMetricDistortion"),
    dict(type="mmdet.RandomFlip", prob=0.75, direction=["horizontal", "vertical", "diagonal"]),
    dict(type="RandomRotate", prob=0.5, angle_range=180),
    # A box with zero width or height would give an infinite regression target.
    dict(type="mmdet.FilterAnnotations", min_gt_bbox_wh=(1, 1), keep_empty=False),
    dict(type="mmdet.PackDetInputs"),
]
test_pipeline = [
    dict(type="mmdet.LoadImageFromFile"),
    dict(type="mmdet.Resize", scale=(416, 416), keep_ratio=True),
    # Loaded after Resize, because evaluation uses the original image's coordinates.
    dict(type="mmdet.LoadAnnotations", box_type="qbox"),
    dict(type="ConvertBoxType", box_type_mapping=dict(gt_bboxes="rbox")),
    dict(
        type="mmdet.PackDetInputs",
        meta_keys=("img_id", "img_path", "ori_shape", "img_shape", "scale_factor"),
    ),
]

train_dataloader = dict(
    batch_size=1,
    num_workers=6,
    persistent_workers=True,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(
        type="mmsiou.HRSCDataset",
        split="train",
        filter_cfg=dict(filter_empty_gt=True),
        pipeline=train_pipeline,
    ),
)
val_dataloader = test_dataloader = dict(
    batch_size=1,
    num_workers=6,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(type="mmsiou.HRSCDataset", split="test", test_mode=True, pipeline=test_pipeline),
)
val_evaluator = test_evaluator = dict(type="mmsiou.RotatedAP")
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
