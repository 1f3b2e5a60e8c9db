"""Chat exports as tables of messages. `formats` tells which kind a file is; each kind has a file of its own."""
