"""Reading and writing tables in the file formats and layouts that users have."""
