defaults: [paper, _self_]
scenario: matched
