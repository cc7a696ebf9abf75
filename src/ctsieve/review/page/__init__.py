"""The review page. Workers gather `scan_data`, and the run assembles the `report` from it."""
