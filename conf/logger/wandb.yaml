mode: ${oc.env:WANDB_MODE,offline}  # `online` uploads as the run goes
project: ${oc.env:WANDB_PROJECT,relational-gym}
entity: ${oc.env:WANDB_ENTITY,null}
group: ${oc.env:WANDB_RUN_GROUP,null}  # null groups the jobs of a sweep or experiment by its folder
tags: []
