"""Many scans: runs, shards and resuming.

`engine` holds the workers. For a run, `detect` has `inputs` find the scans and `dispatch` hand them
out. A worker runs `examine`. `results` stores each answer, and `writing` turns them all into the
run's files. What comes after a run reads it through `run`.
"""
