defaults: [paper, _self_]
scenario: hidden_profile
