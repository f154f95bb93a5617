"""What each prior does to a planned study, before its outcomes are known."""
