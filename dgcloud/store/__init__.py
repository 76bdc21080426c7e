"""What stays on disk between runs: results, their history, and the pinned baseline."""
