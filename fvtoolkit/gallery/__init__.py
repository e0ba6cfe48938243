"""A file of enrolled fingers, and decisions about them at a stated false-match rate."""
