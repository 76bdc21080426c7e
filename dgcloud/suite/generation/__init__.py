"""From a decoder's inputs and outputs to the generation that a plan holds."""
