defaults: [task, _self_]
task: concealment
