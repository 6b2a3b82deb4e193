"""A class for each kind of column, which profiles, encodes, describes and checks it."""
