"""From a strategy's instruction to a reply."""

from collections.abc import Sequence

from relational_gym.llm import Request
from relational_gym.text.prompts import Prompts, as_data

HISTORY_CHARACTERS = 8000

Exchange = tuple[str, str]  # a user's message and the reply to it


def reply_request(prompts: Prompts, instruction: str, message: str, history: Sequence[Exchange] = ()) -> Request:
    """With as many of the latest exchanges as fit in `HISTORY_CHARACTERS`."""
    turns, room = [("user", as_data(message))], HISTORY_CHARACTERS
    for said, replied in reversed(history):
        earlier = [("user", as_data(said)), ("assistant", as_data(replied))]
        room -= sum(len(text) for _, text in earlier)
        if room < 0:
            break
        turns = earlier + turns
    system = ("system", prompts.fill("reply", "system", instruction=instruction))
    return Request((system, *turns))
