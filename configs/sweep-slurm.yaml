# fairdice sweep sweep-slurm --partition NAME --account NAME --out runs/grid
# The replication's grid on one of the official D4MORL files, as a Slurm job array.
executor: slurm
slurm:
  partition: gpu
  account: null
  qos: null
  constraint: null
  gres: null  # such as gpu:a100:1, in place of gpus
  setup: []  # shell lines, such as: module load cuda
  gpus: 1
  cpus: 4
  mem_gb: 32
  time: "04:00:00"
  points_per_job: 35
config: published
device: gpu
env_name: MO-HalfCheetah-v2
quality: expert
seed: [0, 1, 2, 3, 4]
grids:
  - learner: fairdice
    beta: [0.00001, 0.0001, 0.001, 0.01, 0.1, 1, 10]
    lambda: [0, 0.0001, 0.1]
  - learner: bc
