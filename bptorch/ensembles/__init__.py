"""Networks of one shape that train side by side. Nothing here needs Lightning."""
