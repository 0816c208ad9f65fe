#!/bin/bash
# Train one model on several nodes, with one task a GPU.
# From the checkout:  sbatch [SBATCH OPTIONS] scripts/multi_node.sh [FLAGS]
#SBATCH --job-name=matfun
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=8
#SBATCH --time=12:00:00
#SBATCH --requeue --open-mode=append --signal=USR1@120

srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" "${PYTHON:-python}" train.py "$@"
