"""This package writes report.html."""
