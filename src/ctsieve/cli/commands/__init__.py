"""The commands, by theme. Each imports its heavy modules when it runs, to keep start-up short."""
