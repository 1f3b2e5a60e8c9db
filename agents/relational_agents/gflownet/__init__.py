"""The paper's controller: a conditional GFlowNet over the plans that the shield admits."""

from relational_agents.gflownet.agent import GFlowNet

__all__ = ["GFlowNet"]
