"""The gate's checks. `table.py` lists them, and each other module holds those of one topic."""
