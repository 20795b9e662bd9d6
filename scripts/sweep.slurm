#!/bin/bash
# One study over four nodes: sbatch scripts/sweep.slurm study.toml
# The study and its output must be on a shared file system. A requeued job resumes.
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=08:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# JAX reads the coordinator, the number of processes and each one's GPU from Slurm.
srun jaxridge sweep "$1" --distributed
