_base_ = "schedule_12e.py"

auto_scale_lr = dict(base_batch_size=1)
optim_wrapper = dict(optimizer=dict(lr=0.00125))
param_scheduler = [_base_.warm_up, dict(type="MultiStepLR", milestones=[80, 110], gamma=0.1)]
train_cfg = dict(max_epochs=120, val_interval=10)
