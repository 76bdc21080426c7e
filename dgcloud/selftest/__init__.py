"""`dgcloud doctor --devices`: proves a farm with models whose outputs, work and memory are known."""
