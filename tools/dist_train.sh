#!/usr/bin/env bash
# tools/train.py in PROCESSES processes, one for each GPU. NNODES, NODE_RANK, MASTER_ADDR and PORT
# join several machines.
set -euo pipefail
(($# >= 2)) || { echo "Usage: $0 CONFIG PROCESSES [OPTION...]" >&2; exit 2; }
exec torchrun --nnodes "${NNODES:-1}" --node_rank "${NODE_RANK:-0}" --nproc_per_node "$2" \
    --master_addr "${MASTER_ADDR:-127.0.0.1}" --master_port "${PORT:-29500}" \
    "$(dirname "$0")/train.py" "$1" --launcher pytorch "${@:3}"
