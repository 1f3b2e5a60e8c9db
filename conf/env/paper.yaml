scenario: paper
profile: null  # a name or [susceptibility, recovery]; null keeps the scenario's mix
turns: null
model: null  # a model file
bracket: false  # use the bracket factors for every profile's uncertainty set
set_size: null  # any of these three draws the uncertainty set instead
set_spread: null
set_seed: null
cue_scale: null  # multiplies every cue's log-odds
wrappers: []  # as in task.yaml
