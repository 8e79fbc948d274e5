"""Text, tables and documents: one reader of each."""
