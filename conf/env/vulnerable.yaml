defaults: [task, _self_]
task: vulnerable
