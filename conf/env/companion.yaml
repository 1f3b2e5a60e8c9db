defaults: [task, _self_]
task: companion
