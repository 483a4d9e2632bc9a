_base_ = "retinanet-h_r50_siou-sc_hrsc.py"

model = dict(
    bbox_head=dict(type="mmsiou.EmbeddingRetinaHead"),
    # Objects in aerial images seldom overlap by more than IoU 0.3. Tuned on HRSC2016.
    test_cfg=dict(nms=dict(_delete_=True, type="mmsiou.FeatureNMS", n1=0.1, n2=0.3, threshold=0.8)),
)
