"""Claims, hypothesis tests, prediction and risk."""
