"""The way of a request to a worker and back."""
