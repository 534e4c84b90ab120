"""The built-in example: one day's arrivals, and two configs to compare on them."""

from pathlib import Path

ARRIVALS = Path(__file__).with_name("arrivals.csv")
CONFIGS = (ARRIVALS.with_name("lean.yaml"), ARRIVALS.with_name("roomy.yaml"))
