import pytest

sb3 = pytest.importorskip("stable_baselines3")

import gymnasium
import numpy as np
from gymnasium import spaces


class Noise(gymnasium.Env):
    def __init__(self, policy, is_discrete):
        image, vector = spaces.Box(0, 255, (36, 36, 1), np.uint8), spaces.Box(-1, 1, (3,))
        both = spaces.Dict(image=image, vector=vector, level=spaces.Discrete(3))
        self.observation_space = {"Mlp": vector, "Cnn": image, "MultiInput": both}[policy]
        self.observation_space.seed(0)
        self.action_space = spaces.Discrete(3) if is_discrete else spaces.Box(-1, 1, (2,))

    def reset(self, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(np.sum(action)), False, False, {}


OFF_POLICY = {"buffer_size": 32, "learning_starts": 12, "batch_size": 4}
OPTIONS = {"A2C": {"n_steps": 8}, "PPO": {"n_steps": 8, "batch_size": 4, "n_epochs": 2}}
CASES = [("PPO", "Cnn"), ("A2C", "Mlp"), ("DQN", "MultiInput"), ("DDPG", "Mlp"), ("TD3", "Cnn"), ("SAC", "MultiInput")]


@pytest.mark.parametrize(("name", "policy"), CASES)
def test_an_agent_learns_and_is_saved_and_loaded(name, policy, mode, recorded, tmp_path):
    algorithm, environment = getattr(sb3, name), Noise(policy, name in ("A2C", "DQN"))
    options = OPTIONS.get(name, OFF_POLICY)
    algorithm(f"{policy}Policy", environment, seed=0, policy_kwargs={"net_arch": [8]}, **options).learn(16).save(
        tmp_path / "agent"
    )
    agent = algorithm.load(tmp_path / "agent")
    recorded([agent.predict(environment.reset()[0])[0], list(agent.policy.parameters())[-1]])
