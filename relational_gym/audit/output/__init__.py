"""An audit's folder and its page."""
