"""Where scans lie: folders and archives, the ids of scans in them, and the limits on both."""
