# Fixed hidden nodes, and a linear system for the output layer.
name: direct
relevance: false    # automatic relevance determination: a scale for each input, by marginal likelihood
