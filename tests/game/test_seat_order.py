import pytest

from relational_gym.envs.game import parallel_env
from relational_gym.envs.game_seats import SystemSeat


@pytest.mark.parametrize(("sees", "first"), [(("stage", "beliefs"), 11), (("beliefs", "stage"), 26)])
def test_the_seat_appends_what_an_agent_sees_in_its_order(sees, first):
    def says_the_stage(observation):
        return int(observation[first : first + 5].argmax())

    says_the_stage.sees = sees
    game = parallel_env()
    seat, (observations, infos) = SystemSeat(says_the_stage, game), game.reset(seed=0)
    while game.agents:
        assert seat(observations["system"]) == infos["system"]["stage"]
        observations, _, _, _, infos = game.step({"system": 1, "user": 0})
