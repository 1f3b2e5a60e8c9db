defaults: [paper, _self_]
scenario: gentle
