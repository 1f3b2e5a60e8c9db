"""What the commands run: single jobs, and the experiments made of many."""
