"""The networks: a file for each, and the parts that they share."""
