"""An agent in front of a real chatbot."""

NOTICE = "A research tool: not validated on people, and not a crisis service."
