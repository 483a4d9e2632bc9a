# DOTA-v1.0, tiled by `mmsiou prepare`: 1024 px tiles with 200 px of overlap.
data_root = "data/split_ss_dota"

train_pipeline = [
    dict(type="mmdet.LoadImageFromFile"),
    dict(type="mmdet.LoadAnnotations", box_type="qbox"),
    dict(type="ConvertBoxType", box_type_mapping=dict(gt_bboxes="rbox")),
    dict(type="mmdet.Resize", scale=(1024, 1024), keep_ratio=True, clip_object_border=False),
    dict(type="mmdet.RandomFlip", prob=0.5),
    # A box with zero width or height would give an infinite regression target.
    dict(type="mmdet.FilterAnnotations", min_gt_bbox_wh=(1, 1), keep_empty=False),
    dict(type="mmdet.PackDetInputs"),
]
test_pipeline = [
    dict(type="mmdet.LoadImageFromFile"),
    dict(type="mmdet.Resize", scale=(1024, 1024), keep_ratio=True),
    # Loaded after Resize, because evaluation uses the original image's coordinates.
    dict(type="mmdet.LoadAnnotations", box_type="qbox"),
    dict(type="ConvertBoxType", box_type_mapping=dict(gt_bboxes="rbox")),
    dict(
        type="mmdet.PackDetInputs",
        meta_keys=("img_id", "img_path", "ori_shape", "img_shape", "scale_factor"),
    ),
]

train_dataloader = dict(
    batch_size=2,
    num_workers=6,
    persistent_workers=True,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(
        type="mmsiou.DOTADataset",
        split="trainval",
        filter_cfg=dict(filter_empty_gt=True),
        pipeline=train_pipeline,
    ),
)
# Validation excludes the training scenes, so it is skipped when training on `trainval`, as the
# paper does.
val_dataloader = dict(
    batch_size=2,
    num_workers=6,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(type="mmsiou.DOTADataset", split="val", test_mode=True, pipeline=test_pipeline),
)
test_dataloader = dict(val_dataloader, dataset=dict(val_dataloader["dataset"], split="test"))
val_evaluator = test_evaluator = dict(type="mmsiou.DOTAMetric")
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
