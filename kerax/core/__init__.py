"""The machinery under every other package: variables, compilation, gradients, symbolic tensors."""
