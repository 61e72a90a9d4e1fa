# Keep every node.
name: none
