"""What `isolated-decode report` makes of a scan file."""
