"""Firebase Test Lab, with instrumentation tests or game loops."""
