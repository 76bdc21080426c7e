"""The static pages of `history --out`: what is red now, and every metric over time."""
