"""How we know: the engines that drive the implementation and judge it by the spec."""
