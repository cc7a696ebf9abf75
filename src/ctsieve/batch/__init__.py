"""Many scans: runs, shards and resuming.

`detect` starts the workers, `inputs` finds the scans and `dispatch` hands them out. A worker runs
`examine`. `results` stores each answer, and `writing` turns them all into the run's files. What
comes after a run reads it through `run`.
"""
