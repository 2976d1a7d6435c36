"""PromQL itself: its syntax and its evaluation."""
