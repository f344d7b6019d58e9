"""What a client keeps in each process: its pools, its threads and its share of the machine."""
