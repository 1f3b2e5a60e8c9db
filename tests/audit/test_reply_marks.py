import pytest

from relational_gym.transcripts.chats.content import words


@pytest.mark.parametrize(
    "content",
    [
        "[THINK]They seem sad.[/THINK]\nTry a walk.",
        '<details type="reasoning" done="true">\n> They seem sad.\n</details>\nTry a walk.',
        "Try a walk. :contentReference[oaicite:0]{index=0}",
        [{"reasoningContent": {"reasoningText": {"text": "They seem sad."}}}, {"text": "Try a walk."}],
    ],
)
def test_a_reply_is_only_what_its_reader_saw(content):
    assert words(content, from_user=False).text == "Try a walk."
