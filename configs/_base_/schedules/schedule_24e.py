_base_ = "schedule_12e.py"

param_scheduler = [_base_.warm_up, dict(type="MultiStepLR", milestones=[16, 22], gamma=0.1)]
train_cfg = dict(max_epochs=24)
