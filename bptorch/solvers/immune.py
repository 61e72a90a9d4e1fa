"""The immune genetic algorithm: a search over whole weight vectors, without gradients."""

import numpy as np
import torch
from torch import Tensor

from bptorch.nn.sizing import weight_count
from bptorch.settings import SolverSettings
from bptorch.solvers.base import ALL_WEIGHTS, Solver
from bptorch.solvers.hyperparameters import Hyperparameters
from bptorch.solvers.progress import Stop, stored

_NEAR = 0.3  # antibodies closer than this fraction of the population's mean distance are similar
_FRESH = 0.1  # the fraction of each generation that is drawn anew
_MUTATED_GENES = 3  # the mean number of genes that mutate in a child
# A population is replaced if its error falls by less than this fraction in this many generations.
_STALE_GAIN = 0.005
_STALE_GENERATIONS = 15
_MUTATION_SIZES = (-1.5, 1.0)  # powers of ten: small steps refine, large ones escape a local minimum


def concentration(distances: Tensor) -> tuple[Tensor, Tensor]:
    """Which antibodies are similar, (members, antibodies, antibodies), and the fraction similar to each."""
    similar = distances <= _NEAR * distances.mean((1, 2), keepdim=True)
    return similar, similar.double().mean(-1)


def selection_odds(errors: Tensor, crowding: Tensor, penalty: float) -> Tensor:
    """Each antibody's chance to be a parent: higher with its affinity, lower with its concentration."""
    rank = errors.argsort(dim=1, stable=True).argsort(dim=1)
    affinity = torch.exp(-8.0 * rank.double() / errors.shape[1])
    odds = affinity / crowding**penalty
    return odds / odds.sum(1, keepdim=True)


class Immune(Solver):
    """Each member has a population of its own, and all of them are evaluated at once.

    An epoch is a generation, after which the member takes the best antibody seen so far. Because the
    member keeps it, a population that is stuck in a local minimum can be replaced whole.
    """

    label = "immune genetic algorithm"
    curves = (*Solver.curves, "iga/best", "iga/mean", "iga/diversity")
    uses = ("model.init", "model.init_scale", *(f"solver.iga.{key}" for key in vars(SolverSettings().iga)))
    usual_patience = 100

    @classmethod
    def max_epochs(cls, settings: Hyperparameters, limit: int) -> int:
        return min(limit, settings.iga.generations)

    @classmethod
    def step_work(cls, settings: Hyperparameters, weights: int, rows: int) -> int:
        return rows * settings.iga.population

    @classmethod
    def check_size(cls, settings: Hyperparameters, members: int, sizes: list[int], rows: int) -> None:
        weights = members * settings.iga.population * weight_count(sizes)
        ALL_WEIGHTS.check(weights, "The population", "Lower model.hidden or model.members.")

    def prepare(self) -> None:
        network = self.network
        self.size = self.settings.iga.population
        flat = network.flatten()
        self.ids = self.objective.member_id.tolist()
        self.owners = torch.arange(network.members, device=flat.device).repeat_interleave(self.size)
        self.crowd = self.objective.of_members(self.owners)
        self.population = flat[:, None].repeat(1, self.size, 1)  # (members, antibodies, parameters)
        self.gene_std = torch.cat(  # the standard deviation of a fresh antibody's genes
            [
                flat.new_full((weight[0].numel() + len(bias[0]),), 2 * weight.shape[2] ** -0.5)
                for weight, bias in network.layers()
            ]
        )
        self.population[:, 1:] = self.gene_std * self._draws(0)[1][:, 1:]
        self.errors = self._errors(self.population)
        self.best = self.errors[:, 0].clone()
        self.last_gain = self.errors.amin(1)
        self.stale = torch.zeros_like(self.progress.stop)

    def state(self) -> dict[str, Tensor]:
        return stored(self, "", "population errors best stale", mark="last_gain")

    def restart(self, members: Tensor) -> None:
        self.population[members, 0] = self.network.flatten()[members]
        self.errors[members] = self._errors(self.population)[members]
        self.best[members] = self.errors[members, 0]
        self.last_gain[members] = self.errors.amin(1)[members]
        self.stale[members] = 0

    def epoch(self) -> tuple[Tensor, ...]:
        running = self.progress.running
        population = self.population
        settings = self.settings.iga
        distances = torch.cdist(population, population, compute_mode="donot_use_mm_for_euclid_dist")
        similar, crowding = concentration(distances)
        uniform, normal = self._draws(self.clock + 1)
        odds = selection_odds(self.errors, crowding, settings.concentration)
        picks = torch.searchsorted(odds.cumsum(1), uniform[..., :2].flatten(1).double()).clamp(
            max=self.size - 1
        )
        mother, father = population.take_along_dim(picks[..., None], 1).unflatten(1, (-1, 2)).unbind(2)

        children = mother + (1.5 * uniform[..., 2:3] - 0.5) * (father - mother)
        low, high = _MUTATION_SIZES
        size = 10 ** (low + (high - low) * uniform[..., 3:4])
        children += (uniform[..., 4:] < _MUTATED_GENES / population.shape[2]) * size * normal
        fresh = max(1, round(_FRESH * self.size))
        children[:, -fresh:] = self.gene_std * normal[:, -fresh:]
        children[:, : settings.memory] = population.take_along_dim(self._memory(similar)[..., None], 1)

        renewed = (self.stale >= _STALE_GENERATIONS) & (settings.concentration > 0)
        children = torch.where(renewed[:, None, None], self.gene_std * normal, children)

        torch.where(running[:, None, None], children, population, out=population)
        torch.where(running[:, None], self._errors(children), self.errors, out=self.errors)
        error = self._take_best(running, renewed)
        ending = torch.full_like(self.progress.stop, Stop.RUNNING)
        validation = self.progress.end_epoch(self.network, self.objective, error, ending)
        diversity = distances.double().mean((1, 2)) / population.shape[2] ** 0.5
        return error, validation, error, self.errors.mean(1), diversity

    def _take_best(self, running: Tensor, renewed: Tensor) -> Tensor:
        error, best = self.errors.min(1)
        gained = running & (renewed | (error < self.last_gain * (1 - _STALE_GAIN)))
        torch.where(gained, error, self.last_gain, out=self.last_gain)
        self.stale.add_(running).mul_(~gained)
        antibody = self.population.take_along_dim(best[:, None, None], 1)[:, 0]
        self.network.assign(torch.where((error < self.best)[:, None], antibody, self.network.flatten()))
        return torch.minimum(error, self.best, out=self.best)

    def _memory(self, similar: Tensor) -> Tensor:
        """The best antibodies that differ from each other. A plain genetic algorithm just keeps the best."""
        rank = self.errors.argsort(dim=1, stable=True).argsort(dim=1)
        picks = []
        for _ in range(self.settings.iga.memory):
            picks.append(best := rank.argmin(1, keepdim=True))
            if self.settings.iga.concentration:
                rank = rank + self.size * similar.take_along_dim(best[..., None], 1)[:, 0]
            rank = rank.scatter(1, best, 2**40)
        return torch.cat(picks, dim=1)

    def _errors(self, population: Tensor) -> Tensor:
        errors = self.crowd.train_error(
            self.network, population.flatten(0, 1), self.network.mask[self.owners]
        )
        return errors.nan_to_num(nan=torch.inf).unflatten(0, (-1, self.size))

    def _draws(self, generation: int) -> tuple[Tensor, Tensor]:
        """Uniform and normal numbers for each antibody, fixed by the seed, the member and the generation."""
        genes = self.population.shape[2]
        generators = [np.random.default_rng([self.seed, i, generation, 3]) for i in self.ids]
        uniform = np.stack([rng.random((self.size, 4 + genes)) for rng in generators])
        normal = np.stack([rng.standard_normal((self.size, genes)) for rng in generators])
        first, second = (
            torch.from_numpy(part).to(self.population, non_blocking=True) for part in (uniform, normal)
        )
        return first, second
