_base_ = "fr-o_r50_siou-sc_hrsc.py"

loss = dict(_delete_=True, type="mmsiou.SIoULoss")
model = dict(rpn_head=dict(reg_decoded_bbox=True, loss_bbox=loss))
