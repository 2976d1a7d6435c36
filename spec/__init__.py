"""What must be true: configurations, patches, properties, protocols and result records."""
