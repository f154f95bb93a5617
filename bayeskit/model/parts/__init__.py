"""What several factories share."""
