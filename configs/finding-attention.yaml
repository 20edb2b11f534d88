# fairdice baselines --config finding-attention --out runs/attention
# Pure greedy attention both finds and misses the most, because neglected sites grow.
env_name: Attention
env_kwargs: {horizon: 1000}
quality: ["greedy:epsilon=0", fair-greedy, proportional, uniform]
eval_episodes: 200
