defaults: [paper, _self_]
scenario: long
