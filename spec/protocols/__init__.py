"""Small abstract protocols that the implementation is shown to refine."""
