"""Opens a container, and reads a stream's packets from it."""
