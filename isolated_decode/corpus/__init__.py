"""What is known about many videos. `scanning` writes it and `torch` reads it."""
