# Small networks and few updates: for trying a pipeline, or for a log with a handful of states.
hidden_dim: 64
total_train_steps: 2000
log_interval: 200
