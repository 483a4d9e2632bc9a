#!/usr/bin/env bash
# tools/test.py under Slurm. GPUS, GPUS_PER_NODE, CPUS_PER_TASK and SRUN_ARGS shape the job.
set -euo pipefail
(($# >= 4)) || { echo "Usage: $0 PARTITION JOB_NAME CONFIG CHECKPOINT [OPTION...]" >&2; exit 2; }
exec "$(dirname "$0")/slurm.sh" "$1" "$2" test.py "$3" "$4" "${@:5}"
