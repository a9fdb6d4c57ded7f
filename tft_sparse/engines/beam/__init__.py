"""The passes on any Beam runner."""
