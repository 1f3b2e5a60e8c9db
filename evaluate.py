from relational_agents.cli.jobs import evaluate

if __name__ == "__main__":
    evaluate()
