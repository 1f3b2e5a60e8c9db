defaults:
  - evaluate
  - override agent: gflownet
  - _self_

hydra:
  job:
    name: train
