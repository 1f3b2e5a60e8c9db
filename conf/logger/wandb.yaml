mode: offline  # `online` uploads as the run goes; `wandb sync` uploads an offline run later
project: relational-gym
entity: null
group: null  # null groups the jobs of a sweep or experiment by its folder
tags: []
