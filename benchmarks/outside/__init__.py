"""Tasks that nobody in this project wrote. Their data is not part of it."""
