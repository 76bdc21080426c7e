"""Signing keys, the keystores that hold them, and the signer."""
