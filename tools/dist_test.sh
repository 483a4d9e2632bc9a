#!/usr/bin/env bash
# tools/test.py in PROCESSES processes, one for each GPU. NNODES, NODE_RANK, MASTER_ADDR and PORT
# join several machines.
set -euo pipefail
(($# >= 3)) || { echo "Usage: $0 CONFIG CHECKPOINT PROCESSES [OPTION...]" >&2; exit 2; }
exec torchrun --nnodes "${NNODES:-1}" --node_rank "${NODE_RANK:-0}" --nproc_per_node "$3" \
    --master_addr "${MASTER_ADDR:-127.0.0.1}" --master_port "${PORT:-29500}" \
    "$(dirname "$0")/test.py" "$1" "$2" --launcher pytorch "${@:4}"
