"""Methods and their fitted values, in a folder for each family. They need no scikit-learn."""
