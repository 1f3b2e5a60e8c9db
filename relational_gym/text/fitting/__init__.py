"""Models fitted to data: cue curves from text, and dynamics from logs."""
