"""Methods that are neural networks.

The files here declare methods and their settings without importing torch, so that listing methods,
comparing templates and running the networks that come with weights need none.
`networks/` and `engine/` need the extra `deep`.
"""
