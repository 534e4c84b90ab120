"""Ready Node objects with no machine behind them."""
