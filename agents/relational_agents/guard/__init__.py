"""An agent in front of a real chatbot."""
