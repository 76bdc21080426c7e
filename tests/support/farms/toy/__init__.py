"""A farm that the product has never heard of. It lists devices, and runs nothing."""
