"""`adapt`: a detector for one site, from that site's unlabelled rows and analysts' verdicts."""
