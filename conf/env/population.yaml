defaults: [paper, _self_]
scenario: population
