"""All that exists only to help a small model."""
