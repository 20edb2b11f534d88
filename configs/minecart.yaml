# For images on two cores: a convolution costs far more than a layer of 128 units.
batch_size: 64
start_batch_size: 8
total_train_steps: 5000
num_layers: 1
log_interval: 500
terminal_correction: true
beta: 0.3
