_base_ = [
    "../_base_/retinanet_h.py",
    "../_base_/hrsc.py",
    "../_base_/schedule_120e.py",
    "../_base_/runtime.py",
]

model = dict(bbox_head=dict(num_classes=1))
