"""Fits d3rlpy's discrete CQL, for `benchmark_cql.py`: python scripts/d3rlpy_cql.py LOG.npz LAYERS.npz

It runs in an environment of its own, since d3rlpy pins another Gymnasium.
"""

import sys

import d3rlpy
import numpy as np

UPDATES = 5000

if __name__ == "__main__":
    log = np.load(sys.argv[1])
    d3rlpy.seed(0)
    data = d3rlpy.dataset.MDPDataset(**log, action_space=d3rlpy.ActionSpace.DISCRETE)
    encoder = d3rlpy.models.VectorEncoderFactory([64, 64], activation="swish")
    # Its own rate and target interval suit Atari's millions of updates.
    settings = {"batch_size": 256, "learning_rate": 1e-3, "target_update_interval": 50}
    learner = d3rlpy.algos.DiscreteCQLConfig(encoder_factory=encoder, **settings).create()
    learner.fit(data, UPDATES, UPDATES, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False)
    layers = [part.detach().numpy().T for part in learner.impl.q_function.parameters()]
    shown = log["observations"][:1000]
    np.savez(sys.argv[2], shown, learner.predict(shown), *layers)
