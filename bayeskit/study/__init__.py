"""Study files, and the data files that they name."""
