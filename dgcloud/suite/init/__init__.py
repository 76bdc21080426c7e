"""What `dgcloud init` does."""
