from relational_agents.cli.jobs import train

if __name__ == "__main__":
    train()
