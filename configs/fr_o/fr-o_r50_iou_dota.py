_base_ = [
    "../_base_/models/fr_o.py",
    "../_base_/datasets/dota.py",
    "../_base_/schedules/schedule_12e.py",
    "../_base_/default_runtime.py",
]
