_base_ = [
    "../_base_/models/fr_o.py",
    "../_base_/datasets/hrsc.py",
    "../_base_/schedules/schedule_120e.py",
    "../_base_/default_runtime.py",
]

model = dict(
    data_preprocessor=dict(pad_to_square=True), roi_head=dict(bbox_head=dict(num_classes=1))
)
