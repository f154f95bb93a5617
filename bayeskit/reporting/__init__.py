"""Tables, figures and reports. This package draws results and computes none."""
