#!/bin/bash
# Train the same flags once for each seed in the array; `sweep --slurm` varies other flags.
# From the checkout:  sbatch [--array=0-9] [SBATCH OPTIONS] scripts/array.sh [FLAGS]
#SBATCH --job-name=matfun
#SBATCH --array=0-4
#SBATCH --ntasks=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --time=12:00:00
#SBATCH --requeue --open-mode=append --signal=USR1@120

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" "${PYTHON:-python}" train.py "$@" \
    --seed "$SLURM_ARRAY_TASK_ID" --exp_id "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
