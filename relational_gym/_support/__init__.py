"""Plumbing that the other packages share: stored files, pages, the command line and lazy imports."""
