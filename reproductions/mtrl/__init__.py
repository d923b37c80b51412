"""Charuvaka and Rangwala (2014): ``python -m reproductions.mtrl``."""
