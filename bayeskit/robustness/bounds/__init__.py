"""The worst that a share of the prior can do."""
