"""Read the files that users bring: exports of answers, and tables about tasks."""
