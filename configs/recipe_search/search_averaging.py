_base_ = "search_iou-loss.py"

custom_hooks = [dict(type="EMAHook", momentum=0.005)]
