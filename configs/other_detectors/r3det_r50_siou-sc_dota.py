# R3Det. The refinement stage has rotated priors, so it keeps MMRotate's assigner.
_base_ = "../_base_/upstream_detector.py"

from mmengine import hub

model = hub.get_config("mmrotate::r3det/r3det-oc_r50_fpn_1x_dota.py").model
model.backbone.init_cfg = _base_.weights
model.train_cfg.init.assigner.update(_base_.assigner)
