"""What `dgcloud init` does: a first dgcloud.toml, from models or from another tool's configuration."""
