"""Model files: their formats, their git revisions, and the pre-flight on this computer."""
