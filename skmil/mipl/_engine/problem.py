"""What all trials of a fit share: the bags, their targets, and the members' folds."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import rankdata

from skmil._data.bags import Bags
from skmil._data.groups import assign_folds, join_copies
from skmil.mipl import _constants as constants
from skmil.mipl._engine.device import get_memory_budget, to_tensor
from skmil.mipl._engine.device_bags import DeviceBags
from skmil.mipl._engine.fixed_effects import FixedEffects
from skmil.mipl._engine.likelihoods import Likelihood
from skmil.mipl._engine.objective import BagTensors
from skmil.mipl._settings import Settings


class Problem:
    """The training set of one fit.

    Attributes
    ----------
    data : DeviceBags
        The instances, resident on the device if its memory budget allows.
    cache_bytes : int
        What remains of that budget for transformed instances.
    groups : ndarray of shape (n_bags,)
        The number of each bag's group. Copies of a bag are in one group.
    is_held_out : ndarray of bool, shape (n_bags, n_members)
        The bags that each member must not train on. With very few bags, none.
    fixed_effects : FixedEffects
        The design of the fixed effects, and their fit without any instances.
    """

    def __init__(
        self,
        bags: Bags,
        groups: NDArray,
        likelihood: Likelihood,
        settings: Settings,
        device: torch.device,
        rng: np.random.Generator,
    ) -> None:
        self.bags, self.likelihood, self.settings = bags, likelihood, settings
        self.device, self.rng = device, rng
        budget = get_memory_budget(device)
        self.data = DeviceBags(bags, device, settings.is_sparse, budget // 2)
        self.cache_bytes = budget - self.data.n_resident_bytes
        self.groups = _merge_dependent_groups(groups, bags)
        self._design_effect = _compute_design_effect(self.groups, likelihood.strata)
        self.is_held_out = self._assign_held_out_bags()
        self.fixed_effects = FixedEffects(bags, likelihood)
        columns = (
            likelihood.targets,
            self.fixed_effects.baseline_scores,
            self.fixed_effects.design,
            bags.sizes[:, None],
            ~self.is_held_out,
        )
        self._bag_table = to_tensor(np.hstack(columns), device, torch.float32)
        self._column_counts = [array.shape[1] for array in columns]

    def _assign_held_out_bags(self) -> NDArray:
        """Give each member a fold to hold out; its own, unless an encoder is shared."""
        members, strata = np.arange(self.settings.n_members), self.likelihood.strata
        is_eligible = ~self.likelihood.find_sole_examples(self.groups)
        # Validation needs enough bags, and more than one class.
        if is_eligible.sum() < constants.N_FOLDS or (
            np.ptp(strata[is_eligible]) == 0 < np.ptp(strata)
        ):
            return np.zeros((len(self.bags), len(members)), dtype=bool)
        n_folds, n_groups = max(len(members), constants.N_FOLDS), self.groups.max() + 1
        if self.settings.trains_shared_encoder:
            members = np.zeros_like(members)
            n_folds = np.clip(
                n_groups // constants.SHARED_FOLD_SIZE, 2, constants.N_FOLDS
            )
        n_folds = min(n_folds, n_groups)
        folds = assign_folds(self.groups, strata, n_folds, self.rng)
        return (folds[:, None] == members % n_folds) & is_eligible[:, None]

    def shuffle_held_out_bags(self) -> NDArray:
        """Return the indices of all held-out bags, in random order."""
        return self.rng.permutation(np.flatnonzero(self.is_held_out.any(axis=1)))

    def gather_bag_tensors(self, bag_indices: NDArray) -> list[BagTensors]:
        """Return the tensors for each row of ``bag_indices``: (n_batches, n_bags)."""
        table = self._bag_table[to_tensor(bag_indices, self.device)].mT.contiguous()
        targets, scores, design, sizes, mask = table.split(self._column_counts, dim=1)
        weights = mask / mask.sum(dim=2, keepdim=True).clamp_(min=1)
        columns = targets[:, :, None], scores[:, :, None], design, sizes[:, 0], weights
        return list(map(BagTensors, *columns))

    def compute_z_statistic(self, losses: NDArray, reference_losses: NDArray) -> float:
        """Return by how many standard errors ``losses`` are below the paired reference.

        The variance is taken around 0, so that a few bags never give a large statistic.
        """
        limit = self.likelihood.max_loss_difference
        gains = (reference_losses - losses).clip(-limit, limit)
        return float(gains.sum() / np.sqrt(self._design_effect * gains @ gains + 1e-12))

    def compute_reducible_loss(self, loss: float) -> float:
        """Map a mean loss to a scale on which a perfect model has 0."""
        return self.likelihood.compute_reducible_loss(loss)

    def compute_out_of_fold_scores(
        self, scores: NDArray, bag_indices: NDArray
    ) -> NDArray:
        """Average (n_bags, n_members, n_outputs) over the members that hold it out."""
        is_held_out = self.is_held_out[bag_indices, :, None]
        return (scores * is_held_out).sum(axis=1) / is_held_out.sum(axis=1)


def _compute_design_effect(groups: NDArray, targets: NDArray) -> float:
    """Return how many bags carry the information of one independent bag.

    That is a group's size if its bags share one target, and about 1 if they are mixed.
    """
    centered = rankdata(targets) - (len(targets) + 1) / 2
    group_sums = np.bincount(groups, centered)
    return max(float(group_sums @ group_sums / (centered @ centered or 1)), 1.0)


def _merge_dependent_groups(groups: NDArray, bags: Bags) -> NDArray:
    """Merge the groups that share a bag, if enough groups remain for the folds."""
    if groups.max() == 0:
        groups = np.arange(len(bags))
    merged = join_copies(groups, bags)
    # Where only a few distinct bags exist, new bags will be copies too.
    return merged if merged.max() + 1 >= 2 * constants.N_FOLDS else groups
