"""The history that a team shares, in a folder or a bucket, and each checkout's cache of it."""
