"""Models and data that a hub, a bucket or a web server holds. Each gets a path in the cache, and is then a file."""
