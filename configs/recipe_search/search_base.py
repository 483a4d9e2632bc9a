# The baseline of the recipe search. It evaluates on a held-out fifth of trainval, never on test.
_base_ = "../tiny/retinanet-h_tiny_siou-sc_hrsc.py"

train_dataloader = dict(dataset=dict(split="trainval", hold_out=5))
val_dataloader = test_dataloader = dict(dataset=dict(split="trainval", hold_out=5))
