#!/usr/bin/env bash
# tools/train.py under Slurm. GPUS, GPUS_PER_NODE, CPUS_PER_TASK and SRUN_ARGS shape the job.
set -euo pipefail
(($# >= 4)) || { echo "Usage: $0 PARTITION JOB_NAME CONFIG WORK_DIR [OPTION...]" >&2; exit 2; }
exec "$(dirname "$0")/slurm.sh" "$1" "$2" train.py "$3" --work-dir "$4" "${@:5}"
