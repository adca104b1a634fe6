"""The agent, the online loop, run folders, the command line and reports."""
