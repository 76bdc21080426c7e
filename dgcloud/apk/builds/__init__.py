"""Builds of llama.cpp, which has no AAR and no wheel: the user names one for phones, and one for this computer."""
