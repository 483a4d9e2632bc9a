# MMDetection's RetinaNet with the FeatureNMS settings of Salscheider (2020). The schedule is not
# from that paper.
_base_ = [
    "../_base_/models/retinanet_h.py",
    "../_base_/datasets/crowdhuman.py",
    "../_base_/schedules/schedule_24e.py",
    "../_base_/default_runtime.py",
]

default_scope = "mmdet"
visualizer = dict(type="DetLocalVisualizer")

model = dict(
    data_preprocessor=dict(boxtype2tensor=True),
    bbox_head=dict(
        type="mmsiou.EmbeddingRetinaHead",
        num_classes=1,
        learn_loss_weights=True,
        anchor_generator=dict(
            _delete_=True,
            type="AnchorGenerator",
            octave_base_scale=4,
            scales_per_octave=3,
            ratios=[1.0, 2.0, 3.0],  # height / width, for standing people
            strides=[8, 16, 32, 64, 128],
        ),
        bbox_coder=dict(_delete_=True, type="DeltaXYWHBBoxCoder", clip_border=False),
    ),
    train_cfg=dict(assigner=dict(ignore_iof_thr=0.5)),
    test_cfg=dict(
        nms=dict(_delete_=True, type="mmsiou.FeatureNMS", n1=0.1, n2=0.9, threshold=1.0),
        max_per_img=500,
    ),
)
