defaults: [task, _self_]
task: stranger
