"""Stand-ins for the farms: real HTTP servers on loopback, which run what is uploaded on a test's phone."""
