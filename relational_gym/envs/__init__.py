"""The environments: thin shells over one simulation."""
