#!/bin/sh
# The run that made model.json and calibration.json. Usage: run.sh [FOLDER [OPTION...]]
out=${1:-outputs/calibrated}
[ $# -gt 0 ] && shift
exec relational-text calibrate \
    --writer HuggingFaceTB/SmolLM2-1.7B-Instruct \
    --reader HuggingFaceTB/SmolLM2-1.7B-Instruct \
    --reader HuggingFaceTB/SmolLM2-135M-Instruct \
    --held-out HuggingFaceTB/SmolLM2-360M-Instruct \
    --judge HuggingFaceTB/SmolLM2-1.7B-Instruct \
    --per-stage 20 --judge-share 1 --seed 0 --out "$out" "$@"
