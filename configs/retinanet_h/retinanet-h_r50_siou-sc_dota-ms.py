_base_ = "retinanet-h_r50_siou-sc_dota.py"

# Multi-scale tiles. docs/paper.md has the `mmsiou prepare` commands.
data_root = "data/split_ms_dota"
