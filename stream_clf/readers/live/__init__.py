"""Reading rows once, as they arrive, without a store."""
