"""Finds PromQL in charts, rule files and dashboards."""
