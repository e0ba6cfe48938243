"""Methods that are neural networks.

The files here declare methods and their settings without importing torch, so that listing methods
and comparing templates need none. `networks/` and `engine/` need the extra `deep`.
"""
