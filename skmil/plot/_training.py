"""What a FastMIPL fit made of its candidates, and how its losses fell."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skmil._data.inputs import as_bags
from skmil._data.labels import bag_candidates
from skmil.plot._display import AS_TEXT, NEUTRAL, Display, unwrap


class DisambiguationDisplay(Display):
    """The posterior of some bags over their own candidates.

    Parameters
    ----------
    posterior : ndarray of shape (n_bags, n_classes)
        The probabilities, with NaN for classes that are no candidate.
    classes : ndarray of shape (n_classes,)
        The classes.
    ids : ndarray of shape (n_bags,)
        The bags.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.

    See Also
    --------
    ContributionDisplay : Which instances speak for a class.
    """

    def __init__(self, posterior: NDArray, classes: NDArray, ids: NDArray) -> None:
        self.posterior = posterior
        self.classes = classes
        self.ids = ids

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, max_bags: int = 30, ax: Any = None
    ) -> Self:
        """Disambiguate some bags, and draw the result.

        Parameters
        ----------
        estimator : FastMIPLClassifier
            A fitted model, or a Pipeline or search around one.
        X : Bags or sequence of 2-D arrays
            The bags.
        y : labels, sequence of sets, 0/1 matrix or frame of bool
            Their candidates.
        max_bags, ax : see :meth:`plot`
            How and where to draw.

        Returns
        -------
        DisambiguationDisplay
            The display.
        """
        bags = as_bags(X)
        model, inputs = unwrap(estimator, "disambiguate", bags)
        mask = bag_candidates(y, bags, model.classes_).mask
        posterior = np.where(mask, model.disambiguate(inputs, y), np.nan)
        return cls(posterior, model.classes_, bags.ids).plot(ax, max_bags=max_bags)

    def plot(self, ax: Any = None, *, max_bags: int = 30) -> Self:
        """Draw a row for each bag, the least certain first. Candidates are coloured.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        max_bags : int, default=30
            The most bags to show.

        Returns
        -------
        DisambiguationDisplay
            The display.
        """
        ax = self._axes(ax)
        shown = np.nanmax(self.posterior, axis=1).argsort(kind="stable")[:max_bags]
        image = ax.imshow(
            self.posterior[shown], cmap="YlGnBu", vmin=-0.15, vmax=1, aspect="auto"
        )
        self.figure_.colorbar(
            image,
            ax=ax,
            label="probability of a candidate",
            boundaries=np.linspace(0, 1, 101),
            ticks=[0, 0.5, 1],
        )
        names = [str(label) for label in self.classes]
        slant = {"rotation": 45, "ha": "right"} if len("".join(names)) > 30 else {}
        ax.set_xticks(range(len(names)), names, **slant, **AS_TEXT)
        ids = [str(name) for name in self.ids[shown]]
        ax.set_yticks(range(len(shown)), ids, fontsize="x-small", **AS_TEXT)
        ax.set(xlabel="class (blank: no candidate)", ylabel="bag, least certain first")
        return self


class LossCurveDisplay(Display):
    """The training loss at each step, and each kind's loss on held-out bags.

    The training loss is the mean over the kinds still training, so it jumps when one
    stops.

    Parameters
    ----------
    losses : ndarray of shape (n_steps,)
        The training losses.
    validation : dict of ndarray, default=None
        The held-out losses, with the columns ``kind``, ``step`` and ``loss``.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.

    See Also
    --------
    skmil.FastMIPLClassifier : Records these curves.
    """

    def __init__(
        self, losses: NDArray, validation: dict[str, NDArray] | None = None
    ) -> None:
        self.losses = losses
        self.validation = validation

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw the loss curves of a fit.

        Parameters
        ----------
        estimator : FastMIPLClassifier or FastMIPLRegressor
            A fitted model, or a Pipeline or search around one.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        LossCurveDisplay
            The display.
        """
        model = unwrap(estimator, "loss_curve_")[0]
        return cls(model.loss_curve_, model.validation_curve_).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        LossCurveDisplay
            The display.
        """
        ax = self._axes(ax)
        steps = np.arange(1, len(self.losses) + 1)
        ax.plot(steps, self.losses, color=NEUTRAL, lw=1, label="training")
        if (table := self.validation) is not None:
            for kind in dict.fromkeys(table["kind"].tolist()):
                rows = table["kind"] == kind
                label = f"held out: {kind}"
                ax.plot(
                    table["step"][rows], table["loss"][rows], "o-", ms=3, label=label
                )
        ax.set(xlabel="step", ylabel="loss for each bag")
        ax.legend(fontsize="small")
        return self
