"""The child processes in which runtimes are imported."""
