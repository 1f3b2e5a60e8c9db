make: ???  # a function from n to a batch of n environments: a dotted path or {_target_: PATH, option: value}
wrappers: []
