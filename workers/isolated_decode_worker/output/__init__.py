"""Turns frames into the pictures that were asked for, and puts them in the arena."""
