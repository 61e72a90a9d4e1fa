def search_solvers(examples, settings, runner):
    raise NotImplementedError
