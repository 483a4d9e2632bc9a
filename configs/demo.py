# A tiny RetinaNet-H, trained from scratch on the scenes that `mmsiou demo` generates.
_base_ = ["_base_/models/retinanet_h.py", "_base_/datasets/dota.py", "_base_/default_runtime.py"]

from mmsiou import get_transform

data_root = "work_dirs/demo/scenes"
randomness = dict(seed=0)

model = dict(
    backbone=dict(
        depth=18,
        base_channels=16,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(0, 1, 2),
        frozen_stages=-1,
        norm_eval=False,
        init_cfg=None,
    ),
    neck=dict(in_channels=[16, 32, 64], out_channels=32, num_outs=2),
    bbox_head=dict(
        num_classes=1,
        in_channels=32,
        feat_channels=32,
        stacked_convs=2,
        norm_cfg=dict(type="GN", num_groups=4),
        anchor_generator=dict(scales_per_octave=1, octave_base_scale=4, strides=[8, 16]),
    ),
    train_cfg=dict(assigner=dict(overlap="siou", constraint="soft", lam=1.0)),
    test_cfg=dict(nms_pre=300),
)

train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
get_transform(train_pipeline, "Resize").update(scale=(256, 256))
get_transform(train_pipeline, "RandomFlip").update(
    prob=0.75, direction=["horizontal", "vertical", "diagonal"]
)
get_transform(test_pipeline, "Resize").update(scale=(256, 256))
in_process = dict(num_workers=0, persistent_workers=False)
metainfo = dict(classes=("ship",), palette=[(255, 165, 0)])
train_dataloader = dict(
    **in_process, dataset=dict(split="train", metainfo=metainfo, pipeline=train_pipeline)
)
val_dataloader = test_dataloader = dict(
    **in_process, dataset=dict(metainfo=metainfo, pipeline=test_pipeline)
)

auto_scale_lr = dict(base_batch_size=2)
optim_wrapper = dict(
    type="mmsiou.OptimWrapper",
    optimizer=dict(type="AdamW", lr=4e-3, weight_decay=0.02),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=50),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.01, convert_to_iter_based=True),
]
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=6)
# Synchronizes the batch normalization statistics across ranks.
custom_hooks = [dict(type="SyncBuffersHook")]
