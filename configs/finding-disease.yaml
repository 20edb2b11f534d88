# fairdice baselines --config finding-disease --out runs/disease
# Vaccinating the most central people cuts sick-days by more than half.
env_name: Disease
quality: [none, random, centrality, betweenness]
