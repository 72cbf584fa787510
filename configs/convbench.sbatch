#!/bin/bash
# One run from several machines. The arguments are convbench's, and their counts and rates are totals:
#
#   sbatch --nodes 4 convbench.sbatch -i chat -m /shared/model -u gpu01:8000 -p 128 -k 256
#
# convbench must be on the PATH of every node, and the working directory on a shared file system.
#SBATCH --job-name=convbench
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=1:00:00
#SBATCH --no-requeue
# At the time limit, the shards get a minute to save their results.
#SBATCH --signal=TERM@60
set -u

out_dir=convbench-runs/slurm-$SLURM_JOB_ID

# A shard that fails must not take the others' results with it. Only the merged summary is of interest.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --label --kill-on-bad-exit=0 --wait=0 \
  convbench "$@" --shard auto --out-dir "$out_dir" >/dev/null
shards=$?

convbench report "$out_dir" && exit $shards
