"""What a model's graph and weights show, whatever its format."""
