# The published FairDICE recipe (Kim et al., 2025). It is sized for a GPU.
# The paper used --num_layers 4 on MO-Hopper-v3 and --hidden_dim 512 on MO-Ant-v2.
# The policy's weights are the objective's own. Add --loss_kind fixed-fairdice for the replication's corrected
# scores, or --loss_kind wrong-broadcast for the paper's.
hidden_dim: 768
num_layers: 3
layer_norm: true
policy_network: likelihood
batch_size: 256
total_train_steps: 100000
policy_lr: 3.0e-4
nu_lr: 3.0e-4
mu_lr: 3.0e-4
critic_lr_decay: false
precondition: false
alpha: 1
beta: 0.001
gamma: 0.99
divergence: soft_chi
gradient_penalty_coeff: 1.0e-4
normalize_reward: true
