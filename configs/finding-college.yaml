# fairdice baselines --config finding-college --out runs/college
# The robust jury is the most accurate, and burdens the group for which gaming costs more.
env_name: College
env_kwargs: {horizon: 750}
quality: [static, continuous, robust]
eval_episodes: 200
