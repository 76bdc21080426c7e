"""Stand-ins for a phone: one that executes APKs for real, one that replays it, and one that follows a script."""
