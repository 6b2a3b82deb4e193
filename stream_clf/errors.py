"""The errors and warnings that users can act on."""


class DataError(ValueError):
    """Bad data or a damaged file. The message names the place, the cause and the remedy."""


class BudgetError(DataError, MemoryError):
    """The work cannot be done within the memory budget."""


class ClusterError(RuntimeError):
    """The Dask cluster cannot run the work."""


class DataWarning(UserWarning):
    """The data was used, but not quite as it stands, or the result deserves suspicion."""
