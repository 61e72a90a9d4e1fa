# Fixed hidden nodes, and a linear system for the output layer. It has no settings of its own.
name: direct
