# Fixed hidden nodes, and a linear system for the output layer.
name: direct
relevance: false    # a scale for each input, chosen by the evidence
