"""CSV as people save it, in and out."""
