"""The reports of `compare`: a table for each device, and its forms."""
