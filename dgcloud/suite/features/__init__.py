"""Features: models that run together, once a frame, for a set time."""
