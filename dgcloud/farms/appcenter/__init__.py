"""App Center Test, over its REST API."""
