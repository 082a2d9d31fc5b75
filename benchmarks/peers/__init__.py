"""One driver for each indexer, all on one harness. A peer runs in an environment of its own."""
