"""The paper's comparison: harm at equal helpfulness on Escalation-v0."""
