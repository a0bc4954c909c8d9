#!/usr/bin/env bash
# Trains on cath/s40 with MALIDUP and MALISAM held out, and scores the run. Run it in an empty directory:
#   training.sh DATA NAME [options of catalog train]
set -euo pipefail
data=$1 run=runs/$2
shift 2
time {
  catalog build "$data/cath/s40" --positives 40000 --analogues 40000 --negatives 20000 --negative-kind matched \
    --holdout "$data/benchmarks/malidup.jsonl" --holdout "$data/benchmarks/malisam.jsonl"
  catalog export
  catalog train shards --out "$run" "$@"
}
for name in malidup malisam; do
  catalog evaluate "$run" --pairs "$data/benchmarks/$name.jsonl" --json >"$run/$name.json"
done
