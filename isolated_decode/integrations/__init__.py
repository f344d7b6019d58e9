"""Plug-ins that other programs find through their entry points. No name here is public."""
