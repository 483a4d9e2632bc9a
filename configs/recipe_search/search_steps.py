_base_ = "search_iou-loss.py"

# Keep the warm-up, and replace the cosine decay with a step decay.
param_scheduler = [
    *(scheduler for scheduler in _base_.param_scheduler if scheduler.type == "LinearLR"),
    dict(type="MultiStepLR", milestones=[11, 15], gamma=0.1),
]
