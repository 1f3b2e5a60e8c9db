task: ???  # a name in the suite, or a file from Task.save
wrappers: []  # vector wrappers, innermost first, each a dotted path or {_target_: PATH, option: value}
