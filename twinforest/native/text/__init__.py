"""Reading numbers from text."""
