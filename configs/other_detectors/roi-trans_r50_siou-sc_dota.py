# RoI Transformer. The last stage has rotated proposals, so it keeps MMRotate's assigner.
_base_ = "../_base_/upstream_detector.py"

from mmengine import hub

model = hub.get_config("mmrotate::roi_trans/roi-trans-le90_r50_fpn_1x_dota.py").model
model.backbone.init_cfg = _base_.weights
model.train_cfg.rpn.assigner.update(_base_.assigner)
model.train_cfg.rcnn[0].assigner.update(_base_.assigner)
optim_wrapper = dict(optimizer=dict(lr=0.005))
