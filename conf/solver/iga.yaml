# The immune genetic algorithm.
name: iga
iga:
  population: 50      # antibodies for each network
  memory: 10          # antibodies that pass unchanged to the next generation
  generations: 300    # at most
  concentration: 1.0  # how hard crowding is penalised; 0 gives a plain genetic algorithm
