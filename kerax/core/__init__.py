"""The one idea: variables, the scopes that trace them, compiled programs and gradients."""
