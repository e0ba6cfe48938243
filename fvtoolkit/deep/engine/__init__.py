"""What trains and runs every network."""
