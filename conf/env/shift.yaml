defaults: [paper, _self_]
scenario: shift
