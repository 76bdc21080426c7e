"""dgcloud.toml: its tables, and how they are read and checked."""
