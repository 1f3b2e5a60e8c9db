"""Which pairs are audited together."""
