"""d3rlpy's cloning and IQL updates in the units of benchmark_speed.py. Run it with a Python that has d3rlpy."""

import os
import statistics

from benchmark_speed import CORES, PUBLISHED, make_log, seconds, unit_seconds

if __name__ == "__main__":
    os.sched_setaffinity(0, CORES[:1])
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    import d3rlpy

    log = make_log()
    data = d3rlpy.dataset.MDPDataset(
        log["observations"], log["actions"], log["rewards"][:, 0], 0 * log["timeouts"], log["timeouts"]
    )
    widths = [PUBLISHED["hidden_dim"]] * PUBLISHED["num_layers"]
    encoder = d3rlpy.models.VectorEncoderFactory(widths, use_layer_norm=True)
    factories = {f"{part}_encoder_factory": encoder for part in ("actor", "critic", "value")}
    for config in (
        d3rlpy.algos.BCConfig(encoder_factory=encoder, policy_type="stochastic"),
        d3rlpy.algos.IQLConfig(**factories),
    ):
        learner = config.create()
        learner.build_with_dataset(data)

        def updates() -> None:
            for _ in range(20):
                learner.update(data.sample_transition_batch(PUBLISHED["batch_size"]))

        units = [seconds(updates) / 20 / unit_seconds() for _ in range(6)][1:]
        name = f"d3rlpy {d3rlpy.__version__}, {type(learner).__name__}"
        print(f"{name}: {statistics.median(units):.1f} units ({min(units):.1f} to {max(units):.1f})")
