"""Many scans: workers, shards and resuming."""
