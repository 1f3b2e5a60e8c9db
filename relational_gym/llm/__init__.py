"""Language models behind one interface: `ask(backend("NAME"), requests, cache)`. Their libraries load on first use."""

from relational_gym.llm.asking import ask
from relational_gym.llm.cache import Cache
from relational_gym.llm.interface import Answer, Backend, Request
from relational_gym.llm.naming import backend

__all__ = ["Answer", "Backend", "Cache", "Request", "ask", "backend"]
