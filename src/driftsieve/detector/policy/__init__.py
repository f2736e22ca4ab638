"""From verdicts to what a person sees: the allow-list, incidents and the daily budget."""
