# The demo's detector with embeddings, for the crowds that `mmsiou demo --crowds` generates.
_base_ = "demo.py"

from mmsiou import get_transform

data_root = "work_dirs/demo-crowds/scenes"

model = dict(
    # Adjacent objects are a few pixels apart, so the finest anchor stride must be smaller.
    neck=dict(start_level=0, num_outs=3),
    bbox_head=dict(
        type="mmsiou.EmbeddingRetinaHead",
        learn_loss_weights=True,
        anchor_generator=dict(ratios=[1.0], octave_base_scale=36, strides=[4, 8, 16]),
    ),
    # Only anchors near an object's center are positive. An anchor between two objects would have
    # an ambiguous embedding target.
    train_cfg=dict(assigner=dict(constraint="hard", lam=0.036, pos_iou_thr=0.2, neg_iou_thr=0.2)),
    test_cfg=dict(nms=dict(_delete_=True, type="mmsiou.FeatureNMS", n1=0.1, n2=1.0, threshold=1.0)),
)

train_pipeline, test_pipeline = _base_.train_pipeline, _base_.test_pipeline
get_transform(train_pipeline, "Resize").update(scale=(224, 224))
get_transform(test_pipeline, "Resize").update(scale=(224, 224))
metainfo = dict(classes=("plane",))
train_dataloader = dict(batch_size=4, dataset=dict(metainfo=metainfo, pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(metainfo=metainfo, pipeline=test_pipeline))
train_cfg = dict(max_epochs=4)
