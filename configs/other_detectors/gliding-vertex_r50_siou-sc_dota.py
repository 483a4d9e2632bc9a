# Gliding Vertex. Both stages have horizontal priors, so both use constrained-SIoU.
_base_ = "../_base_/upstream_detector.py"

from mmengine import hub

model = hub.get_config("mmrotate::gliding_vertex/gliding-vertex-qbox_r50_fpn_1x_dota.py").model
model.backbone.init_cfg = _base_.weights
model.train_cfg.rpn.assigner.update(_base_.assigner)
model.train_cfg.rcnn.assigner.update(_base_.assigner)
optim_wrapper = dict(optimizer=dict(lr=0.005))

# The ground truth must remain quadrilaterals.
train_pipeline = [
    transform for transform in _base_.train_pipeline if transform.type != "ConvertBoxType"
]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
