_base_ = "search_iou-loss.py"

from mmsiou import get_transform

train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
get_transform(train_pipeline, "RandomChoiceResize").update(scales=[(288, 288), (320, 320)])
get_transform(test_pipeline, "Resize").update(scale=(320, 320))
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
