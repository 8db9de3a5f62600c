"""Learn to steer a puck to the origin, by proximal policy optimisation.

rushlight run examples/pytorch/ppo.py [--updates N] [--horizon N]
"""

import argparse

import numpy as np
import torch
from torch import nn
from torch.distributions import Normal

PUCKS, EPISODE = 16, 50
DISCOUNT, TRACE_DECAY, CLIP = 0.95, 0.9, 0.2
EPOCHS, MINIBATCH = 6, 128


class Pucks:
    """Pucks on ice. Each sees its position and velocity, chooses a thrust, and pays for distance and fuel."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.state = self.random.uniform(-1, 1, (PUCKS, 4))
        self.age = self.random.integers(EPISODE, size=PUCKS)

    def step(self, thrust):
        position, velocity = self.state[:, :2], self.state[:, 2:]
        velocity += 0.2 * np.tanh(thrust) - 0.05 * velocity
        position += 0.1 * velocity
        reward = -0.1 * np.linalg.norm(position, axis=1) - 0.002 * (thrust**2).sum(axis=1)
        self.age = (self.age + 1) % EPISODE
        done = self.age == 0
        self.state[done] = self.random.uniform(-1, 1, (done.sum(), 4))
        return self.state, reward, done


def network(outputs, last_gain):
    layers = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs))
    for layer, gain in zip(layers[::2], [2**0.5, 2**0.5, last_gain], strict=True):
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
    return layers


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.actor = network(2, last_gain=0.01)
        self.critic = network(1, last_gain=1.0)
        self.log_std = nn.Parameter(torch.zeros(2))

    def forward(self, observation):
        return Normal(self.actor(observation), self.log_std.exp()), self.critic(observation).squeeze(-1)


@torch.no_grad()
def collect(agent, pucks, horizon):
    """Play, and give the experience as flat batches, with the mean reward."""
    observations, actions = torch.zeros(horizon, PUCKS, 4), torch.zeros(horizon, PUCKS, 2)
    log_probs, values, rewards, dones, advantages = (torch.zeros(horizon, PUCKS) for _ in range(5))
    observation = torch.tensor(pucks.state, dtype=torch.float32)
    for t in range(horizon):
        policy, value = agent(observation)
        action = policy.sample()
        observations[t], actions[t], values[t] = observation, action, value
        log_probs[t] = policy.log_prob(action).sum(dim=-1)
        state, reward, done = pucks.step(action.numpy())
        observation = torch.tensor(state, dtype=torch.float32)
        rewards[t], dones[t] = torch.as_tensor(reward), torch.as_tensor(done)

    advantage, next_value = 0, agent(observation)[1]
    for t in reversed(range(horizon)):
        discount = DISCOUNT * (1 - dones[t])
        advantage = rewards[t] + discount * next_value - values[t] + discount * TRACE_DECAY * advantage
        advantages[t], next_value = advantage, values[t]
    experience = observations, actions, log_probs, advantages, advantages + values
    return [each.flatten(0, 1) for each in experience], rewards.mean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--updates", type=int, default=70)
    parser.add_argument("--horizon", type=int, default=128, help="steps of play before each update")
    args = parser.parse_args()
    torch.manual_seed(0)

    pucks, agent = Pucks(seed=0), Agent()
    optimizer = torch.optim.Adam(agent.parameters(), eps=1e-5)

    for update in range(args.updates):
        optimizer.param_groups[0]["lr"] = 3e-4 * (1 - update / args.updates)
        (observations, actions, log_probs, advantages, returns), reward = collect(agent, pucks, args.horizon)
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        value_losses = []
        for _ in range(EPOCHS):
            for batch in torch.randperm(len(observations)).split(MINIBATCH):
                policy, value = agent(observations[batch])
                ratio = (policy.log_prob(actions[batch]).sum(dim=-1) - log_probs[batch]).exp()
                gain = torch.min(ratio * advantages[batch], ratio.clamp(1 - CLIP, 1 + CLIP) * advantages[batch])
                value_loss = (value - returns[batch]).pow(2).mean()
                loss = 0.5 * value_loss - gain.mean() - 0.01 * policy.entropy().mean()
                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
                optimizer.step()
                value_losses.append(value_loss.item())
        if update % 10 == 0 or update == args.updates - 1:
            print(f"update {update:3}  value loss {np.mean(value_losses):.5f}  reward {reward:.4f}")


if __name__ == "__main__":
    main()
