# A short schedule for small models on a CPU.
auto_scale_lr = dict(base_batch_size=4)
optim_wrapper = dict(
    type="mmsiou.OptimWrapper",
    optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.05),
    clip_grad=dict(max_norm=35, norm_type=2),
    # With frozen batch normalization, the backbone trains better at a lower learning rate.
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.05))),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=150),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.01, convert_to_iter_based=True),
]
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=16, val_interval=16)
