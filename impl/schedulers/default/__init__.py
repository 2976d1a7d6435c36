"""The default scheduler, for a model whose config asks for no other."""
