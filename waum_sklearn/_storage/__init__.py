"""The formats of pickles and of the command's model, old and new."""
