# Fixed hidden nodes, and a linear system for the output layer. Its one setting is solver.relevance.
name: direct
