name: direct
