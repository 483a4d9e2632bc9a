# The learning rate is 0.00125 times the batch size.
auto_scale_lr = dict(base_batch_size=2)
optim_wrapper = dict(
    type="mmsiou.OptimWrapper",
    optimizer=dict(type="SGD", lr=0.0025, momentum=0.9, weight_decay=1e-4),
    clip_grad=dict(max_norm=35, norm_type=2),
)
warm_up = dict(type="LinearLR", start_factor=1 / 3, by_epoch=False, end=500)
param_scheduler = [warm_up, dict(type="MultiStepLR", milestones=[8, 11], gamma=0.1)]
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=12)
