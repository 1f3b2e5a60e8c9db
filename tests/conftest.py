import os

# Set before any library is imported; commands that tests start inherit them.
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
