# The dataset, schedule, assigner and pretrained weights for a model from MMRotate's configs.
_base_ = ["datasets/dota.py", "schedules/schedule_12e.py", "default_runtime.py"]

assigner = dict(type="mmsiou.ConstrainedSIoUAssigner", overlap="siou", constraint="soft", lam=1.0)
weights = dict(type="mmsiou.Pretrained", checkpoint="timm/resnet50.tv_in1k")
