"""The record in which a rule or a property describes itself, and the way that they are found."""
