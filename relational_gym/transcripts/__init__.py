"""Tables and chat exports in, messages out. The audit and the text layer both start here."""
