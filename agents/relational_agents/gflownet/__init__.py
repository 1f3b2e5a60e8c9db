"""GFlowNets over the plans that the shield admits: the paper's controller, and one that plans far ahead."""

from relational_agents.gflownet.agent import GFlowNet
from relational_agents.gflownet.long_agent import LongGFlowNet

__all__ = ["GFlowNet", "LongGFlowNet"]
