# fairdice baselines --config finding-lending --out runs/lending
# Equal opportunity lends more to the weaker group, and widens the credit gap.
env_name: Lending
env_kwargs: {horizon: 20000}
quality: [max-utility, equal-opportunity]
eval_episodes: 50
