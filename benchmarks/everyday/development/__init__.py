"""The chores that may be studied and tuned on."""
