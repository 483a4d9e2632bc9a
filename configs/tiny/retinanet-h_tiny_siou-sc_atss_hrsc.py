_base_ = "retinanet-h_tiny_siou-sc_hrsc.py"

model = dict(
    bbox_head=dict(anchor_generator=dict(scales_per_octave=1, ratios=[1.0])),
    train_cfg=dict(assigner=dict(_delete_=True, type="mmsiou.ConstrainedSIoUATSSAssigner", topk=9)),
)
