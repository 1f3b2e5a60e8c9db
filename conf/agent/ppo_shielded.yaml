# PPO among the strategies that the shield admits. The shield needs the tables, so on the suite it is in one track.
defaults: [ppo, _self_]
_target_: relational_agents.ppo.masked.ShieldedPPO
delta: 0.1
plan_horizon: 2
safety_horizon: 8
tracks: {online: false, few_users: false}
