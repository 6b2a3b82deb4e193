"""Reading rows as they arrive, with no store and no second look."""
