"""AWS Device Farm. One of our jobs is a run, which holds a Device Farm job for each device."""
