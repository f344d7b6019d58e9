"""Small helpers that know nothing of requests or workers. The core and the tools both use them."""
