default_scope = "mmrotate"
runner_type = "mmsiou.Runner"  # applies the top-level data_root and data_classes to every dataset

default_hooks = dict(
    runtime_info=dict(type="mmsiou.RuntimeInfoHook"),
    checkpoint=dict(type="CheckpointHook", interval=1, max_keep_ckpts=3),
    logger=dict(type="LoggerHook", interval=50),
    visualization=dict(type="mmdet.DetVisualizationHook"),
)
env_cfg = dict(
    mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0),
    dist_cfg=dict(backend="nccl"),
)
visualizer = dict(
    type="RotLocalVisualizer", name="visualizer", vis_backends=[dict(type="LocalVisBackend")]
)
