"""What a fit says of its tasks and workers, for tables, pages and plots alike."""
