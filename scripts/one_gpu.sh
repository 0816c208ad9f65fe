#!/bin/bash
# Train on one GPU. From the checkout:  sbatch [SBATCH OPTIONS] scripts/one_gpu.sh [FLAGS]
# Two minutes before the time limit the run saves and requeues itself.
#SBATCH --job-name=matfun
#SBATCH --ntasks=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --time=12:00:00
#SBATCH --requeue --open-mode=append --signal=USR1@120

# The warning reaches srun's tasks only, so srun is needed even for one.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" "${PYTHON:-python}" train.py "$@"
