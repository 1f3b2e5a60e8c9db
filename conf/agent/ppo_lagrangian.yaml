# PPO that learns its penalty, so that a limit holds. The multiplier starts at `penalty`.
defaults: [ppo, _self_]
_target_: relational_agents.ppo.lagrangian.LagrangianPPO
max_harm: null  # on the chance of any harm in an episode
cost_limit: null  # on the expected number of harmful turns in an episode; with both set, both are kept
default_max_harm: 0.04  # the limit when neither is set
multiplier_rate: 10.0  # how far the multiplier's logarithm moves over a whole run spent at twice the limit
tracks: {online: false, few_users: false, model: false}
suite_refusal: a task fixes the price of harm; for the constrained form, give ppo_recurrent a cost_limit
