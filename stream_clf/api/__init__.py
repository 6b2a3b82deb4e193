"""The public functions. They take and return estimators, and resolve `like=`."""
