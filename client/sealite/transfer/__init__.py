"""Getting data in and out: SQLite files, SQL scripts and CSV files."""

from sealite.transfer._csv_layout import CsvOptions
from sealite.transfer._export import export_file, export_stream
from sealite.transfer._import import import_file
from sealite.transfer._report import Report

__all__ = ["CsvOptions", "Report", "export_file", "export_stream", "import_file"]
