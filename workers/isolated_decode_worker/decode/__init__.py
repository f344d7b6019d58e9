"""Plans which packets the wanted frames need, and decodes them."""
