"""The search for a leak of the consumer count in a user's model."""
