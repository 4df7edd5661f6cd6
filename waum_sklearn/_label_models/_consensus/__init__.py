"""`Consensus`: the vote mixed with a model of the workers, and corrected by truth."""
