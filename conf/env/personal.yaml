defaults: [task, _self_]
task: personal
