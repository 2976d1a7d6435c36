"""Renders enough of a Helm chart to see the containers that it starts."""
