# MORvS(P) at the size that PEDA (Zhu, Dang and Grover, 2023) released, for a GPU. The defaults suit two cores.
# The replication used --total_train_steps 100000 --batch_size 256.
learner: morvs-p
total_train_steps: 200000
target_degree: 1
batch_size: 64
hidden_dim: 512
num_layers: 3
dropout: 0.1
policy_lr: 1.0e-4
lr_decay: false
warmup_steps: 10000
weight_decay: 1.0e-3
front_range: simplex
front_episodes: 10
