_base_ = [
    "../_base_/models/retinanet_h.py",
    "../_base_/datasets/dota.py",
    "../_base_/schedules/schedule_24e.py",
    "../_base_/default_runtime.py",
]
