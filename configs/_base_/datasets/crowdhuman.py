# CrowdHuman's full-body boxes, which may extend beyond the image.
data_root = "data/CrowdHuman"

resize = dict(type="Resize", scale=(1400, 800), keep_ratio=True, clip_object_border=False)
train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations"),
    resize,
    dict(type="RandomFlip", prob=0.5),
    # A box with zero width or height would give an infinite regression target.
    dict(type="FilterAnnotations", min_gt_bbox_wh=(1, 1), keep_empty=False),
    dict(type="PackDetInputs"),
]
test_pipeline = [
    dict(type="LoadImageFromFile"),
    resize,
    # Loaded after Resize, because evaluation uses the original image's coordinates.
    dict(type="LoadAnnotations"),
    dict(
        type="PackDetInputs",
        meta_keys=("img_id", "img_path", "ori_shape", "img_shape", "scale_factor"),
    ),
]

train_dataloader = dict(
    batch_size=2,
    num_workers=6,
    persistent_workers=True,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(
        type="mmsiou.CrowdHumanDataset",
        split="train",
        filter_cfg=dict(filter_empty_gt=True),
        pipeline=train_pipeline,
    ),
)
val_dataloader = test_dataloader = dict(
    batch_size=1,
    num_workers=6,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="mmsiou.CrowdHumanDataset", split="val", test_mode=True, pipeline=test_pipeline
    ),
)
val_evaluator = test_evaluator = dict(type="mmsiou.CrowdHumanMetric")
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
