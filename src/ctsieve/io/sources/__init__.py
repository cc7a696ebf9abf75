"""Where scans lie: folders and archives, finding scans in them, and the limits on both."""
