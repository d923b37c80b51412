"""Barzilai and Crammer (2015): ``python -m reproductions.asap``."""
