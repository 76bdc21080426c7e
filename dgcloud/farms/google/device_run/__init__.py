"""Device Run, Test Lab's successor. One of our jobs is a session, which has a job for each device."""
