"""The `cdfsl` command and all behind it. No notebook imports this."""
