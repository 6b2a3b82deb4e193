"""CSV files, with the columns that their folders give."""

from typing import Any

from stream_clf.features.encoding.recipe import Recipe
from stream_clf.readers.table.csv.reader import CsvReader
from stream_clf.readers.table.files import Partitions


class CsvFilesReader(CsvReader):
    def open_tables(self, recipe: Recipe | None, names: list[str]) -> list[Any]:
        partitions = Partitions(self.files, self.options, recipe)
        return partitions.added_to_all(super().open_tables(recipe, names))
