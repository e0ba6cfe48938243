"""Labels for the images of a database, and simulated databases."""
