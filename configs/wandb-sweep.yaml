# wandb sweep configs/wandb-sweep.yaml, then wandb agent with the id that it prints.
# The metric is a simulator's score, so this search is not an offline one.
program: fairdice
method: random
run_cap: 30
metric:
  name: evaluation/nsw_of_mean
  goal: maximize
parameters:
  env_name:
    value: MO-GroupFair
  alpha:
    values: [0, 0.5, 1, 2]
  beta:
    distribution: log_uniform_values
    min: 0.01
    max: 100
  gradient_penalty_coeff:
    values: [0, 0.0001, 0.1]
  seed:
    values: [0, 1, 2]
command:
  - ${env}
  - ${interpreter}
  - -m
  - ${program}
  - train
  - --wandb=True
  - ${args}
