# fairdice sweep sweep-beta --out runs/beta
# FairDICE over beta at two degrees of fairness, beside cloning, on MO-GroupFair. Flags override any line.
seed: [0, 1, 2]
total_train_steps: 5000
log_interval: 250
grids:
  - learner: fairdice
    alpha: [0, 1]
    beta: [0.1, 1, 10, 100]
  - learner: bc
