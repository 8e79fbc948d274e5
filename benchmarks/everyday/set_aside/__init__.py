"""The chores that are kept for measuring. Whoever tunes the runner must not read them."""
