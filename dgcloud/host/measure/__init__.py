"""Measuring one case. Each module has a namesake in the harness's Java core."""
