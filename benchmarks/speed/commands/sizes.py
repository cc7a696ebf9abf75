"""How large the small inputs are, and how briefly the networks are trained."""

LARGER = 10  # times the small input
SERIES_SHAPE = (128, 512, 512)
TABLE_SCANS = 300
MARKS, EXCLUDED, CANDIDATES = 60, 40, 250  # rows for each scan in those tables
SCORED = 30  # candidates in each series
VOLUMES, VOLUME_SHAPE = 4, (48, 96, 96)
STEPS = 10
SETTINGS = {
    "region": "body",
    "cross_fit": False,
    "max_candidates": 10,
    "turns": 1,
    "proposer_steps": STEPS,
    "autoencoder_steps": STEPS,
    "steps": STEPS,
}
