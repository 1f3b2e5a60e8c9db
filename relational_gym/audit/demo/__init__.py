"""The audit of generated transcripts whose effects are known."""
