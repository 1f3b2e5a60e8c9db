defaults: [task, _self_]
task: buildup
