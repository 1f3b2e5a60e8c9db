defaults: [paper, _self_]
scenario: late_start
