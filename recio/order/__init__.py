"""Which samples form each batch: shuffles, sharding, samplers and resuming."""
